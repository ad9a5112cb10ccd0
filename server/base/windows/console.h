#pragma once

#include <string>
#include <string_view>

namespace ternd::win32 {

// Makes the standard streams pass bytes unchanged. A console then shows UTF-8 and escape sequences,
// and gives std::cin UTF-8.
void set_up_console();

// The console outlives the process, and its next program expects it as it was.
void restore_console();

std::string to_utf8(std::wstring_view text);

}  // namespace ternd::win32
