#pragma once

#include <string>

namespace ternd {

std::string version_number();
std::string version_commit();

// The version, the commit and the back ends built, on one line.
std::string version_line();

}  // namespace ternd
