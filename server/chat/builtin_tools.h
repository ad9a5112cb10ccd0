#pragma once

#include "server/chat/conversation.h"

// These describe tools to a model whose template cannot, in the form of tagged_json_form().
namespace ternd {

// The definition of a tool that joins in the middle of a conversation.
std::string introduce_tool(const boost::json::value& tool);

// Removes the unlisted tools, unless that would leave none to show the model how to call.
void keep_listed_tools(Conversation& conversation);

// Moves the tools into the system message, with the instructions for calling them.
void describe_tools_in_text(Conversation& conversation);

// Moves past calls into their messages' text, and makes each run of results one user message.
void write_calls_as_text(Conversation& conversation);

}  // namespace ternd
