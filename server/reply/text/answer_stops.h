#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "server/reply/reply_format.h"
#include "server/reply/text/stop_matcher.h"

namespace ternd {

// Cuts a reply before the first stop string in its answer. A <think> block that opens the reply,
// and the white space after that block, pass unsearched.
class AnswerStops {
 public:
  AnswerStops(std::span<const std::string> stops, Thinking thinking);

  // These work as StopMatcher's do. The text held until `finish` may itself complete a stop string.
  std::string push(std::string_view text);
  std::string finish();
  bool stopped() const { return matcher_.stopped(); }
  std::string_view stop() const { return matcher_.stop(); }

 private:
  enum class Place { kStart, kReasoning, kAfterReasoning, kAnswer };

  std::string route(std::string_view text);

  StopMatcher matcher_;
  Place place_;
  std::string start_;   // held until it is known whether a block opens
  size_t closing_ = 0;  // how much of </think> ends the reasoning so far
};

}  // namespace ternd
