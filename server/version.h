#pragma once

#include <string>

namespace ternd {

// The version, the commit and the back ends built, on one line.
std::string version_line();

}  // namespace ternd
