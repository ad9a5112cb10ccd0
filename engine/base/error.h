#pragma once

// This folder has what all of the engine and the server use: errors, text, JSON, readers of typed
// values, files and facts about the host. The engine makes its system calls only here.

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace ternd {

// Bad input: a file, a flag, a download or a request. The message is one line for the user, and
// names the cause. Broken invariants use TERND_CHECK instead.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace ternd
