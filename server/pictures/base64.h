#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ternd::pictures {

// Takes both alphabets, white space anywhere, and padding or none. Gives nothing for other text.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace ternd::pictures
