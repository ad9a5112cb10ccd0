#pragma once

#include <gmock/gmock.h>

#include <string>

#include "engine/base/error.h"

namespace ternd::test {

// Matches a callable that throws an Error of one line that contains `text`.
inline auto FailsWith(const std::string& text) {
  using testing::HasSubstr;
  return testing::ThrowsMessage<Error>(testing::AllOf(HasSubstr(text), Not(HasSubstr("\n"))));
}

}  // namespace ternd::test
