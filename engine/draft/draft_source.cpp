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
  const std::optional<ModelSpec> head = read_mtp_spec(target, model, model.vocabulary);
  if (head) return {DraftKind::kMtp, &target, *head};
  if (kind != DraftKind::kMtp) return {};
  throw SettingError(setting::kSpeculationType +
                     " mtp needs an MTP head, and the model has none; " + setting::kDraftModel +
                     " can name a separate one");
}

ModelSpec read_draft_spec(const gguf::File& file) {
  try {
    find_family(file.metadata());  // so that a DFlash file is refused as such, not for its types
    file.refuse_unsupported_tensors();
    return read_model_spec(file);
  } catch (const Error& error) {
    throw SettingError("the draft: " + message_of(error));
  }
}

}  // namespace

DraftSource choose_draft(const gguf::File& target, const ModelSpec& model,
                         const DraftOptions& options) {
  if (!model.generates() || !options.verifies || options.kind == DraftKind::kNone) return {};
  if (options.file == nullptr) return choose_own_head(target, model, options.kind);

  const gguf::File& file = *options.file;
  const ModelSpec draft = read_draft_spec(file);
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
