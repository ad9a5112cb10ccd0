#include "server/chat/message_shaping.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <cctype>
#include <span>
#include <unordered_map>
#include <utility>

#include "server/jinja/unicode.h"

namespace ternd {
namespace {

using Messages = std::vector<ChatMessage>;

// A system message that becomes user text joins the user messages beside it, since many templates
// insist that the roles alternate.
Messages place_system_messages(Messages messages, const TemplateAbilities& abilities) {
  Messages placed;
  const bool takes_system = abilities.system && (abilities.system_at_any_end || messages.empty() ||
                                                 messages.back().role == Role::kUser);
  bool leading = true;
  bool follows_converted = false;
  for (ChatMessage& message : messages) {
    const bool is_system = message.role == Role::kSystem;
    leading = leading && is_system;
    const bool converted = is_system && !(leading ? takes_system : abilities.late_system);
    if (converted) message = {.role = Role::kUser, .content = std::move(message.content)};
    const bool may_merge = leading || converted || follows_converted;
    if (may_merge && !placed.empty() && placed.back().role == message.role) {
      append_paragraph(placed.back().content, message.content);
    } else {
      placed.push_back(std::move(message));
    }
    follows_converted = converted;
  }
  return placed;
}

// Qwen's templates take a user message for a tool's result if it looks like one.
bool is_question(const ChatMessage& message) {
  return message.role == Role::kUser &&
         !(jinja::without_leading_space(message.content).starts_with("<tool_response>") &&
           jinja::without_trailing_space(message.content).ends_with("</tool_response>"));
}

void ensure_question(Messages& messages, const TemplateAbilities& abilities) {
  if (messages.empty() || std::ranges::any_of(messages, is_question)) return;
  if (!abilities.no_user || std::ranges::count(messages, Role::kTool, &ChatMessage::role) > 0) {
    messages.insert(messages.begin() + (messages[0].role == Role::kSystem), {.role = Role::kUser});
  }
}

// Joins neighbours of one role, and fills any other gap with an empty turn. Calls and their results
// do not count as turns.
Messages alternate_turns(Messages messages) {
  Messages turns;
  Role due = Role::kUser;
  for (ChatMessage& message : messages) {
    const bool is_turn = message.role == Role::kUser ||
                         (message.role == Role::kAssistant && message.tool_calls.empty());
    if (is_turn && message.role != due) {
      if (!turns.empty() && turns.back().role == message.role && turns.back().tool_calls.empty()) {
        append_paragraph(turns.back().content, message.content);
        continue;
      }
      turns.push_back({.role = due});
    }
    if (is_turn) due = message.role == Role::kUser ? Role::kAssistant : Role::kUser;
    turns.push_back(std::move(message));
  }
  return turns;
}

void fit_call_id(std::string& id) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  if (id.size() == kCallIdLength && std::ranges::all_of(id, is_alphanumeric)) return;
  id = fmt::format("{:016x}", std::hash<std::string>()(id)).substr(0, kCallIdLength);
}

void fit_call_ids(Messages& messages) {
  for (ChatMessage& message : messages) {
    for (ToolCall& call : message.tool_calls) fit_call_id(call.id);
    if (message.role == Role::kTool) fit_call_id(message.tool_call_id);
  }
}

// Writes a turn for each call, then its result, which is matched by id or else by position.
void append_single_calls(ChatMessage turn, std::span<ChatMessage> results, Messages& out) {
  const std::vector<ToolCall> calls = std::move(turn.tool_calls);
  std::unordered_map<std::string_view, size_t> call_with_id;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].id.empty()) call_with_id.emplace(calls[i].id, i);
  }
  std::vector<Messages> results_of(calls.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto found = call_with_id.find(results[i].tool_call_id);
    const size_t call = found != call_with_id.end() ? found->second : std::min(i, calls.size() - 1);
    results_of[call].push_back(std::move(results[i]));
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    turn.tool_calls = {calls[i]};
    out.push_back(std::exchange(turn, {.role = Role::kAssistant}));
    std::move(results_of[i].begin(), results_of[i].end(), std::back_inserter(out));
  }
}

Messages split_parallel_calls(Messages messages) {
  Messages split;
  for (auto next = messages.begin(); next != messages.end();) {
    ChatMessage& message = *next++;
    if (message.tool_calls.size() < 2) {
      split.push_back(std::move(message));
      continue;
    }
    const auto end = std::find_if(next, messages.end(),
                                  [](const ChatMessage& m) { return m.role != Role::kTool; });
    append_single_calls(std::move(message), {next, end}, split);
    next = end;
  }
  return split;
}

Messages split_text_from_calls(Messages messages) {
  Messages split;
  for (ChatMessage& message : messages) {
    if (!message.tool_calls.empty() && !jinja::without_leading_space(message.content).empty()) {
      split.push_back({Role::kAssistant, std::exchange(message.content, {}),
                       std::exchange(message.reasoning, {})});
    }
    split.push_back(std::move(message));
  }
  return split;
}

// Gemma 4's template puts the text beside calls after their results, and ends the model's turn
// there. So in the turn that is under way, that text joins the reasoning.
void move_text_into_reasoning(Messages& messages) {
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    if (message->role == Role::kUser) break;
    if (message->tool_calls.empty()) continue;
    append_paragraph(message->reasoning, std::exchange(message->content, {}));
  }
}

}  // namespace

void fold_system_into_results(Messages& messages) {
  Messages folded;
  size_t awaiting = 0;  // system messages at the end of `folded` that follow a call
  for (ChatMessage& message : messages) {
    const bool is_system = message.role == Role::kSystem;
    if (is_system && !folded.empty() && folded.back().role == Role::kTool) {
      append_paragraph(folded.back().content, message.content);
      continue;
    }
    if (message.role == Role::kTool) {
      for (const ChatMessage& early : std::span(folded).last(awaiting)) {
        append_paragraph(message.content, early.content);
      }
      folded.resize(folded.size() - awaiting);
    }
    const bool follows_call =
        awaiting > 0 || (!folded.empty() && !folded.back().tool_calls.empty());
    awaiting = is_system && follows_call ? awaiting + 1 : 0;
    folded.push_back(std::move(message));
  }
  messages = std::move(folded);
}

Messages shape_messages(Messages messages, const TemplateAbilities& abilities) {
  messages = place_system_messages(std::move(messages), abilities);
  ensure_question(messages, abilities);
  if (!abilities.text_beside_calls) messages = split_text_from_calls(std::move(messages));
  if (!abilities.text_before_results) move_text_into_reasoning(messages);
  if (!abilities.parallel_calls) messages = split_parallel_calls(std::move(messages));
  if (!abilities.any_order) messages = alternate_turns(std::move(messages));
  if (!abilities.any_call_id) fit_call_ids(messages);
  return messages;
}

}  // namespace ternd
