#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/reply/reply_format.h"
#include "server/reply/text/stop_matcher.h"

namespace ternd {

// Cuts a reply before the first stop string in its answer. A block of reasoning that opens the
// reply, and the white space after that block, pass unsearched. So does all that precedes the
// final message of a reply in channels.
class AnswerStops {
 public:
  AnswerStops(std::span<const std::string> stops, const ReplyFormat& format);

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
  TurnForm turn_;
  std::string start_;                 // held until it is known whether a block opens
  std::vector<std::string> awaited_;  // what must come before the answer, the last of it first
  std::string latest_;  // the end of the text so far, at most as long as what is awaited next
};

}  // namespace ternd
