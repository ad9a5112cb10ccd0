#pragma once

// This folder deals with what a model writes. text/ decodes tokens and cuts the text at stop
// strings, tool_calls/ splits it into reasoning, text and calls, and constraints/ limits what may
// be written.

#include <boost/json/value.hpp>
#include <map>
#include <optional>
#include <string>

#include "engine/grammar/text_grammar.h"
#include "server/base/request_limits.h"
#include "server/reply/call_form.h"
#include "server/reply/tags.h"

namespace ternd {

// The markup around a model's reasoning, and around its answer if it has any there.
struct TurnForm {
  // What ends a block that the model is not to go on with.
  std::string forced_closing() const {
    return has_channels ? std::string(tags::kNextMessage) : "\n" + reasoning_closing + "\n\n";
  }

  std::string reasoning_opening{tags::kThink};
  std::string reasoning_closing{tags::kThinkEnd};
  std::string answer_opening;
  std::string answer_closing;
  bool has_control_tags = false;  // the reasoning's tags are markup wherever they stand
  bool has_channels = false;      // reasoning, text and calls are messages of their own; see tags.h
};

// Whether a reply cannot have a block of reasoning, may open one, or starts inside one.
enum class Thinking { kNever, kMayOpen, kOpen };

enum class ToolChoice { kAuto, kNone, kRequired };

// What a request asks of its reply's form.
struct ReplyRules {
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::optional<std::string> required_tool;  // with kRequired, the only one that may be called
  bool parallel_calls = true;
  bool passes_other_calls = true;  // calls of tools that were not offered are passed on too
  // The answer's schema, which is {"type": "object"} for any JSON object.
  std::optional<boost::json::value> schema;
  bool strict_schema = false;                   // refuse, not loosen, what cannot be enforced
  std::string schema_field;                     // the dialect's name for `schema`, for errors
  std::optional<int> reasoning_budget;          // in tokens
  int json_depth = RequestLimits().json_depth;  // the deepest a call's arguments may nest
  // What the answer must match, in place of a schema. `schema_field` names it too.
  std::optional<TextGrammar> grammar;
  // By name, the tools whose one parameter is a text that must match a grammar.
  std::map<std::string, TextGrammar, std::less<>> tool_grammars;
  std::string continued;  // the start of the answer, which the prompt already holds
};

// What a rendered prompt leads the model to write.
struct ReplyFormat {
  CallFormPtr calls;  // null if calls are not looked for
  Thinking thinking = Thinking::kNever;
  TurnForm turn;
  bool is_in_answer = false;  // the prompt ends within the answer, past any header
};

// All the markup that a reply in this format may hold. Parts of it can be control tokens.
std::string reply_markup(const ReplyFormat& format);

}  // namespace ternd
