#pragma once

namespace ternd {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace ternd

// For invariants, in every build type. Bad input is never a reason for one to fail.
#define TERND_CHECK(condition) \
  ((condition) ? void() : ::ternd::check_failed(#condition, __FILE__, __LINE__))
