#include "engine/draft/draft_source.h"

#include "engine/base/error.h"
#include "engine/draft/draft_vocabulary.h"

namespace ternd {
namespace {

// Some files keep the key that counts the block, and drop its tensors.
bool has_mtp_head(const gguf::File& file, const ModelConfig& config) {
  return config.is_hybrid && config.draft_layers > 0 &&
         file.find_tensor(config.mtp_prefix() + "nextn.eh_proj.weight") != nullptr;
}

DraftSource choose_own_head(const gguf::File& target, const ModelConfig& config, DraftKind kind) {
  if (kind == DraftKind::kModel) fail("--spec-type draft needs a draft model; pass -md FILE");
  if (has_mtp_head(target, config)) return {DraftKind::kMtp, &target, config};
  if (kind == DraftKind::kMtp) {
    fail("--spec-type mtp needs an MTP head, and the model has none; -md can name a separate one");
  }
  return {};
}

ModelConfig read_draft_config(const gguf::File& file) {
  try {
    check_architecture(file.metadata());
    file.refuse_unsupported_tensors();
    return read_model_config(file);
  } catch (const Error& error) {
    fail("the draft: {}", error.what());
  }
}

}  // namespace

DraftSource choose_draft(const gguf::File& target, const ModelConfig& config,
                         const DraftOptions& options) {
  if (!options.verifies || options.kind == DraftKind::kNone) return {};
  if (options.file == nullptr) return choose_own_head(target, config, options.kind);

  const gguf::File& file = *options.file;
  const ModelConfig draft = read_draft_config(file);
  check_same_vocabulary(target.metadata(), file.metadata());
  if (options.kind != DraftKind::kMtp && !is_only_mtp_head(file, draft)) {
    return {DraftKind::kModel, &file, draft};
  }
  if (!has_mtp_head(file, draft)) fail("--spec-type mtp needs an MTP head, and the draft has none");
  if (draft.width != config.width) {
    fail("the draft's MTP head is for a model of width {}, but this one's is {}", draft.width,
         config.width);
  }
  return {DraftKind::kMtp, &file, draft};
}

}  // namespace ternd
