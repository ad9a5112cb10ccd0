#include "engine/architectures/families.h"

#include "engine/architectures/dflash.h"
#include "engine/base/message.h"
#include "engine/base/quote.h"

namespace ternd {

const Family& find_family(const gguf::Metadata& metadata) {
  const auto name = metadata.string("general.architecture");
  if (!name) fail("the file is not a model: it has no general.architecture");
  if (is_dflash(metadata)) {
    throw SettingError("the file is a DFlash drafter, which cannot run alone; pass it with " +
                       setting::kDraftModel + ", and its model with " + setting::kModel);
  }
  std::string supported;
  for (const Family* family : kFamilies) {
    if (family->name == *name) return *family;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", family->name);
  }
  fail("the architecture '{}' is not supported (only {})", *name, supported);
}

}  // namespace ternd
