#pragma once

#include <string_view>

#include "server/reply/lookahead.h"
#include "server/reply/reply_format.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd {

// How a tool call begins.
struct CallOpening {
  enum class Form {
    kNone,        // this is ordinary text
    kUnreadable,  // it follows <tool_call> and is meant as a call
    kParameters,  // <parameter=KEY> blocks come next
    kArguments,   // the JSON object of the arguments comes next
    kObject,      // a JSON object comes next, and must be read whole to tell
  };

  Form form = Form::kNone;
  std::string_view name;  // of kParameters and kArguments
  bool is_tagged = false;
};

// Takes from `in` all that precedes the arguments or the object. A tool that was not offered counts
// only in the model's own `syntax`, with nothing left out.
CallOpening take_call_opening(Lookahead& in, const ToolCatalog& tools, CallSyntax syntax);

}  // namespace ternd
