#pragma once

#include <string>
#include <string_view>

namespace ternd {

// JSON text in which each escape of half a surrogate pair stands for U+FFFD instead. JavaScript
// writes those when it cuts a string in the middle of an emoji.
std::string replace_lone_surrogates(std::string_view json);

}  // namespace ternd
