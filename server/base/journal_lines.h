#pragma once

#include <string>
#include <string_view>

namespace ternd {

// Puts a syslog priority, such as "<3>", before each line of `message`, and ends each. Whatever the
// message holds, journald then finds the start of a line nowhere else, so no text can choose a
// priority for itself.
std::string journal_lines(int priority, std::string_view message);

}  // namespace ternd
