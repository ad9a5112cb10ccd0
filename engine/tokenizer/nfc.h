#pragma once

#include <string>
#include <string_view>

namespace ternd::tokenizer {

// Returns Unicode's composed normal form (NFC) in near-linear time. Invalid bytes stay as they are.
std::string to_nfc(std::string_view text);

}  // namespace ternd::tokenizer
