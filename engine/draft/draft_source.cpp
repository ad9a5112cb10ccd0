#include "engine/draft/draft_source.h"

#include "engine/architectures/families.h"
#include "engine/base/message.h"
#include "engine/draft/draft_vocabulary.h"

namespace ternd {
namespace {

DraftSource choose_own_head(const gguf::File& target, const ModelSpec& model, DraftKind kind) {
  if (kind == DraftKind::kModel) {
    throw SettingError(setting::kSpeculationType + " draft needs a draft model; pass " +
                       setting::kDraftModel + " FILE");
  }
  if (kind == DraftKind::kDflash) {
    throw SettingError(setting::kSpeculationType + " dflash needs a DFlash file; pass " +
                       setting::kDraftModel + " FILE");
  }
  const std::optional<ModelSpec> head = read_mtp_spec(target, model, model.vocabulary);
  if (head) return {DraftKind::kMtp, &target, *head};
  if (kind != DraftKind::kMtp) return {};
  throw SettingError(setting::kSpeculationType +
                     " mtp needs an MTP head, and the model has none; " + setting::kDraftModel +
                     " can name a separate one");
}

template <typename Read>
auto read_draft(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw SettingError("the draft: " + message_of(error));
  }
}

ModelSpec read_draft_spec(const gguf::File& file) {
  find_family(file.metadata());  // so that another architecture is refused before its types are
  file.refuse_unsupported_tensors();
  return read_model_spec(file);
}

DraftSource choose_dflash(const gguf::File& target, const ModelSpec& model,
                          const DraftOptions& options) {
  const gguf::File& file = *options.file;
  if (options.kind != DraftKind::kAuto && options.kind != DraftKind::kDflash) {
    throw SettingError("the draft is a DFlash file, which needs " + setting::kSpeculationType +
                       " dflash or auto");
  }
  DraftSource source{.kind = DraftKind::kDflash,
                     .file = &file,
                     .dflash = read_draft([&] { return read_dflash_spec(file, model); })};
  // Some of these files have no tokenizer.
  if (file.metadata().find("tokenizer.ggml.tokens") != nullptr) {
    check_same_vocabulary(target.metadata(), file.metadata());
  }
  if (options.kind == DraftKind::kAuto) {
    const DraftSource rival = choose_own_head(target, model, options.kind);
    source.rival_file = rival.file;
    source.spec = rival.spec;
  }
  return source;
}

}  // namespace

DraftSource choose_draft(const gguf::File& target, const ModelSpec& model,
                         const DraftOptions& options) {
  if (!model.generates() || !options.verifies || options.kind == DraftKind::kNone) return {};
  if (options.file == nullptr) return choose_own_head(target, model, options.kind);

  const gguf::File& file = *options.file;
  if (is_dflash(file.metadata())) return choose_dflash(target, model, options);
  const ModelSpec draft = read_draft([&] { return read_draft_spec(file); });
  if (options.kind == DraftKind::kDflash) {
    throw SettingError(setting::kSpeculationType +
                       " dflash needs a DFlash file, and the draft is " +
                       fmt::format("a {} model", draft.architecture));
  }
  if (!draft.generates()) fail("the draft is an embedder or a ranker, and generates no text");
  check_same_vocabulary(target.metadata(), file.metadata());
  if (options.kind != DraftKind::kMtp && !is_only_mtp_head(file, draft)) {
    return {DraftKind::kModel, &file, draft};
  }
  const std::optional<ModelSpec> head = read_mtp_spec(file, draft, model.vocabulary);
  if (!head) {
    throw SettingError(setting::kSpeculationType +
                       " mtp needs an MTP head, and the draft has none");
  }
  if (head->width != model.width) {
    fail("the draft's MTP head is for a model of width {}, but this one's is {}", head->width,
         model.width);
  }
  return {DraftKind::kMtp, &file, *head};
}

}  // namespace ternd
