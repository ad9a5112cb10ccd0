#pragma once

#include "server/chat/conversation.h"

// gpt-oss's template refuses several things that clients send. Its model calls only in channels, so
// the built-in form of calls is no way out.
namespace ternd {

// Gives every tool a description, joins the text beside a call to its reasoning, and makes a user's
// message of a result that follows no call.
void fit_to_channels(Conversation& conversation);

// Leaves each parameter with only a description, which holds its schema.
void describe_parameters_in_text(Conversation& conversation);

}  // namespace ternd
