#pragma once

#include <string>
#include <string_view>

namespace ternd::tokenizer {

// Unicode's composed and decomposed normal forms, in near-linear time. Invalid bytes stay.
std::string to_nfc(std::string_view text);
std::string to_nfd(std::string_view text);

}  // namespace ternd::tokenizer
