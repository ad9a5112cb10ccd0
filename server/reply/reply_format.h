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

namespace ternd {

// How a model writes a tool call.
enum class CallSyntax {
  kNone,        // calls are not looked for
  kTaggedJson,  // <tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call>
  kParameters,  // <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n...
  kBareJson,    // the whole reply is {"name": ..., "parameters": {...}}
};

// Whether a reply cannot have a <think> block, may open one, or starts inside one.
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
  CallSyntax syntax = CallSyntax::kNone;
  Thinking thinking = Thinking::kNever;
};

}  // namespace ternd
