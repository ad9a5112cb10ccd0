#pragma once

#include <string>
#include <vector>

namespace ternd {

// Origins such as https://chat.example.com, or "*", in a JSON array or joined by commas. Gives them
// as a browser would send them. Throws an Error for anything else.
std::vector<std::string> parse_cors_origins(const std::string& text);

}  // namespace ternd
