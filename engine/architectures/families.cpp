#include "engine/architectures/families.h"

#include "engine/base/message.h"
#include "engine/base/quote.h"

namespace ternd {

const Family& find_family(const gguf::Metadata& metadata) {
  const auto name = metadata.string("general.architecture");
  if (!name) fail("the file is not a model: it has no general.architecture");
  if (name->starts_with("dflash") || *name == "dspark") {
    throw SettingError(
        "DFlash and DSpark drafts are not supported, and this file is one ('" + excerpt(*name) +
        "'); use a model with an MTP head, such as hf:ProCreations/Ternary-Bonsai-2-27B-MTP or "
        "Unsloth's MTP editions of Qwen3.6, or pass an mtp-*.gguf with " +
        setting::kDraftModel);
  }
  std::string supported;
  for (const Family* family : kFamilies) {
    if (family->name == *name) return *family;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", family->name);
  }
  fail("the architecture '{}' is not supported (only {})", *name, supported);
}

}  // namespace ternd
