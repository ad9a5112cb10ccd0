#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/reply/reply_format.h"
#include "server/reply/tool_calls/channel_parser.h"
#include "server/reply/tool_calls/json_copier.h"
#include "server/reply/tool_calls/parameter_reader.h"
#include "server/reply/tool_calls/recognise_call.h"
#include "server/reply/tool_calls/reply_piece.h"
#include "server/reply/tool_calls/tool_catalog.h"
#include "server/reply/tool_calls/value_fitter.h"

namespace ternd {

// Splits a reply into reasoning, text and tool calls as it arrives, in linear time. However the
// input is divided, the pieces join to the same result. White space beside the markup is dropped,
// and whatever is not a call that `tools` takes stays text.
class ReplyParser {
 public:
  // Keeps `tools`.
  ReplyParser(const ReplyFormat& format, const ReplyRules& rules, const ToolCatalog& tools);

  // Returns the pieces that `text` completes. A push whose `rest` is not kToCome must be the last.
  std::vector<ReplyPiece> push(std::string_view text, Rest rest = Rest::kToCome);

  bool is_reasoning() const {
    return channels_ ? channels_->is_reasoning() : in_think_ && calls_ == 0;
  }
  bool is_inside_call() const {
    if (channels_) return channels_->is_inside_call();
    return state_ == State::kParameters || state_ == State::kArguments;
  }

  // Whether a second call began where only one is allowed. Nothing from there on is passed on.
  bool ended() const { return channels_ ? channels_->ended() : state_ == State::kEnded; }

  // Calls that stayed text, that the model left unfinished, or whose arguments are not JSON.
  int failures() const { return channels_ ? channels_->failures() : failures_; }

 private:
  enum class State {
    kStart,
    kAnswerStart,
    kProse,
    kParameters,
    kArguments,
    kAfterArguments,
    kOtherMembers,  // of the object around the arguments
    kObject,
    kAfterCall,
    kEnded,
  };

  // Each reader returns how many bytes it took, or nothing if it needs more text.
  using Taken = std::optional<size_t>;
  Taken step(std::string_view text);
  Taken read_start(std::string_view text);
  Taken read_answer_start(std::string_view text);
  Taken read_prose(std::string_view text);
  Taken read_markup(std::string_view text);
  Taken read_reasoning_tag(Lookahead& in);
  Taken read_parameters(std::string_view text);
  Taken read_arguments(std::string_view text);
  Taken read_after_arguments(std::string_view text);
  Taken read_other_members(std::string_view text);
  Taken read_object(std::string_view text);
  Taken read_after_call(std::string_view text);

  size_t copy_json(std::string_view text);
  void open_call(const CallOpening& opening, std::string_view markup);
  void emit_arguments(std::string_view json);
  bool call_from_object();
  bool begin_call(std::string_view name);
  bool looks_for_calls() const;
  bool is_the_answer(const CallOpening& opening, std::string_view text) const;
  CallSite site() const;
  bool must_wait(const Lookahead& in) const { return in.ran_out() && rest_ == Rest::kToCome; }
  void note_markup();
  void add_words(std::string_view words);
  void add_prose(std::string_view prose);

  std::optional<ChannelParser> channels_;  // if set, it reads the whole reply
  ReplyFormat format_;
  bool allows_parallel_calls_;
  bool answers_in_json_;
  int json_depth_;
  const ToolCatalog* tools_;
  bool is_lenient_;        // no grammar binds the calls, so the usual strays are taken
  bool may_reason_again_;  // and a closing tag with no block is dropped
  std::optional<CallRecogniser> recogniser_;
  std::string markup_starts_;  // the bytes at which markup may begin within prose

  State state_ = State::kStart;
  Rest rest_ = Rest::kToCome;
  std::string pending_;  // not yet taken
  std::vector<ReplyPiece> pieces_;

  bool in_think_;
  bool has_words_ = false;       // the reasoning has words, or after it, the text has
  bool is_in_code_ = false;      // those words hold an odd number of backticks
  bool follows_markup_ = false;  // only white space has come since the last markup
  std::string space_;            // held until it is known whether markup follows

  bool has_answer_opening_ = false;

  CallOpening call_;   // the latest, less its name
  Wrappers wrappers_;  // those that are still open
  std::optional<ParameterReader> parameters_;
  std::optional<ArgumentFitter> fitter_;
  JsonCopier copier_;
  std::string json_;  // what copier_ has given
  std::string raw_;   // in kObject, all of the call as it was written
  int calls_ = 0;
  int failures_ = 0;
};

}  // namespace ternd
