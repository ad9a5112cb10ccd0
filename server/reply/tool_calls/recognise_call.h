#pragma once

// This folder finds tool calls in a reply. ReplyParser asks recognise_call() at each `<`, and at a
// `{` that no prose precedes. JsonCopier or ParameterReader then reads the call's arguments.

#include <string_view>

#include "server/reply/lookahead.h"
#include "server/reply/reply_format.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd {

// How a tool call begins.
struct CallOpening {
  enum class Form {
    kNone,        // this is ordinary text
    kUnreadable,  // it follows <tool_call>, but is not a call that can be read
    kParameters,  // <parameter=KEY> blocks come next
    kArguments,   // the JSON object of the arguments comes next
    kObject,      // a JSON object comes next, and must be read whole to tell
  };

  Form form = Form::kNone;
  std::string_view name;  // the tool, for kParameters and kArguments
  bool is_tagged = false;
};

// Decides whether a call starts at `in`, and takes all that precedes its arguments or its object. A
// call of a tool that was not offered counts only with its tag, or as complete bare JSON in a
// `syntax` that has no tags.
CallOpening recognise_call(Lookahead& in, const ToolCatalog& tools, CallSyntax syntax);

}  // namespace ternd
