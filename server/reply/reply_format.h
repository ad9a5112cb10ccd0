#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>

#include "server/base/request_limits.h"

namespace ternd {

// How a model writes a tool call.
enum class CallSyntax {
  kNone,        // calls are not looked for
  kTaggedJson,  // <tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call>
  kParameters,  // <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n...
  kBareJson,    // the whole reply is {"name": ..., "parameters": {...}}
};

// Where a reply stands, at its first token, towards a <think> block.
enum class Thinking { kNever, kMayOpen, kOpen };

enum class ToolChoice { kAuto, kNone, kRequired };

// What a request asks of its reply's form.
struct ReplyRules {
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::optional<std::string> required_tool;  // with kRequired, the only one that may be called
  bool parallel_calls = true;
  bool passes_other_calls = true;  // those of tools that were not offered, if any were
  std::optional<boost::json::value>
      schema;                           // of the answer; {"type": "object"} for any JSON object
  bool strict_schema = false;           // refuse, not loosen, what cannot be enforced
  std::string schema_field;             // the dialect's name for `schema`, for errors
  std::optional<int> reasoning_budget;  // in tokens
  int json_depth = RequestLimits().json_depth;  // of a call's arguments
};

// What a rendered prompt leads the model to write.
struct ReplyFormat {
  CallSyntax syntax = CallSyntax::kNone;
  Thinking thinking = Thinking::kNever;
};

}  // namespace ternd
