#pragma once

// What passes over each system's ReloadChannel. To connect is to ask. The answer is one message:
// the fault and a newline, since an empty message could not be told from a closed channel.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "engine/base/error.h"

namespace ternd {

inline constexpr size_t kLongestReloadAnswer = 8192;
inline constexpr int kMostReloadAskers = 64;

inline std::string write_reload_answer(std::string_view fault) {
  return std::string(fault.substr(0, kLongestReloadAnswer - 1)) + '\n';
}

// Gives the fault. `length` is the result of the call that read `message`.
inline std::string read_reload_answer(std::span<const char> message, int64_t length) {
  if (length <= 0) fail("the server stopped before the reload had ended");
  return {message.data(), static_cast<size_t>(length - 1)};
}

}  // namespace ternd
