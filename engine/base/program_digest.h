#pragma once

#include <string>

namespace ternd {

// A checksum of this program's code and constants, and of those of the C library's mathematics. Two
// builds that may compute different bits have different ones, even if they are of one commit.
std::string program_digest();

}  // namespace ternd
