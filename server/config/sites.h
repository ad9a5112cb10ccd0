#pragma once

#include <string>
#include <vector>

namespace ternd {

// Origins such as https://chat.example.com, or "*", in a JSON array or joined by commas. Gives them
// as a browser would send them. Throws an Error for anything else.
std::vector<std::string> parse_cors_origins(const std::string& text);

// Reads a list of the same form, of names that a Host header may have. One may start with "*.", and
// "*" stands for all.
std::vector<std::string> parse_allowed_hosts(const std::string& text);

}  // namespace ternd
