#pragma once

#include <string>
#include <string_view>

namespace ternd::tokenizer {

// Unicode's composed normal form, in near-linear time. Bytes that are not UTF-8 stay as they are.
std::string to_nfc(std::string_view text);

}  // namespace ternd::tokenizer
