#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/reply/reply_format.h"
#include "server/reply/tool_calls/json_copier.h"
#include "server/reply/tool_calls/reply_piece.h"
#include "server/reply/tool_calls/tool_catalog.h"
#include "server/reply/tool_calls/value_fitter.h"

namespace ternd {

// Whether a header comes next, as at the start of a reply in channels. It takes nothing.
bool sees_header(Lookahead& in);

// Does ReplyParser's work for a reply in channels (see tags.h). A message to a tool is a call,
// whatever its channel. Of the rest, those in `analysis` are reasoning, and the others are text.
class ChannelParser {
 public:
  // Keeps `tools`. If it `is_lenient`, no grammar binds the calls, and their values are fitted.
  ChannelParser(const ReplyFormat& format, const ReplyRules& rules, const ToolCatalog& tools,
                bool is_lenient);

  // These work as ReplyParser's do.
  std::vector<ReplyPiece> push(std::string_view text, Rest rest);
  bool is_reasoning() const { return is_in_analysis_; }
  bool is_inside_call() const { return state_ == State::kArguments; }
  bool ended() const { return state_ == State::kEnded; }
  int failures() const { return failures_; }

 private:
  enum class State { kStart, kHeader, kBeforeArguments, kArguments, kBody, kEnded };

  // Each reader returns how many bytes it took, or nothing if it needs more text.
  using Taken = std::optional<size_t>;
  Taken step(std::string_view text);
  Taken read_start(std::string_view text);
  Taken read_header(std::string_view text);
  Taken read_broken_header(std::string_view header);
  Taken read_before_arguments(std::string_view text);
  Taken read_arguments(std::string_view text);
  Taken read_body(std::string_view text);

  void open_body(std::string_view channel);
  void add_prose(std::string_view prose);
  bool must_wait(const Lookahead& in) const { return in.ran_out() && rest_ == Rest::kToCome; }

  const ToolCatalog* tools_;
  bool looks_for_calls_;
  bool allows_parallel_calls_;
  bool limits_answer_;
  bool is_lenient_;
  int json_depth_;

  State state_ = State::kStart;
  Rest rest_ = Rest::kToCome;
  std::string pending_;  // not yet taken
  std::vector<ReplyPiece> pieces_;

  bool is_in_analysis_ = false;
  bool body_may_end_ = true;  // not under a grammar, whose text may spell any markup
  bool body_has_words_ = false;
  bool has_reasoning_ = false;
  bool has_text_ = false;

  std::string tool_;  // of the latest header
  std::optional<ArgumentFitter> fitter_;
  JsonCopier copier_;
  std::string json_;  // what copier_ has given
  int calls_ = 0;
  int failures_ = 0;
};

}  // namespace ternd
