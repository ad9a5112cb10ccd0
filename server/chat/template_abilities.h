#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/chat/conversation.h"
#include "server/reply/call_form.h"

namespace ternd {

// What a template renders faithfully: each flag says that it neither refuses, drops nor moves this.
struct TemplateAbilities {
  bool system = true;             // a system message at the start
  bool system_at_any_end = true;  // that system message, even if the last message is not the user's
  bool late_system = true;        // a system message further on
  bool no_user = true;            // a conversation with no user message
  bool any_order = true;          // turns that do not alternate
  bool reasoning = true;          // the reasoning of the last message
  bool tools = true;              // tool definitions, and a form of call that ternd can parse
  bool calls = true;              // past calls and their results
  bool parallel_calls = true;     // several calls in one message
  bool text_beside_calls = true;  // text in the same message as calls
  bool text_before_results = true;       // that text, ahead of the calls' results
  bool any_call_id = true;               // Mistral's templates take only ids of nine characters
  std::string result_picture_markup;     // what it writes for a picture in a tool's result
  CallFormPtr call_form;                 // how its model writes calls, if `tools` is true
  std::vector<ReasoningEffort> efforts;  // the accepted `reasoning_effort`s, in rising order
};

// Throws an Error to refuse a conversation.
using RenderProbe = std::function<std::string(const Conversation&)>;

// What a template writes for a picture in a user's message, or in a tool's result. It is empty if
// the template refuses that.
std::string probe_picture_markup(const RenderProbe& render, Role role);

// Whether it shows the text of a user's message.
bool shows_question(const RenderProbe& render);

// Finds a template's abilities by rendering a few short conversations. `shown_form` is that of
// its past calls, or null.
TemplateAbilities probe_abilities(const RenderProbe& render, const CallFormPtr& shown_form);

}  // namespace ternd
