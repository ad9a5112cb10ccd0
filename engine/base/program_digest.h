#pragma once

#include <string>

namespace ternd {

// A checksum of this program's code and constants, and of the libraries that compute for it. Two
// builds that may compute different bits have different ones, even if they are of one commit.
std::string program_digest();

}  // namespace ternd
