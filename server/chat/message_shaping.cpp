#include "server/chat/message_shaping.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <initializer_list>
#include <span>
#include <unordered_map>

#include "engine/error.h"

namespace ternd {
namespace {

using Messages = std::vector<ChatMessage>;

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

// A system message that becomes user text joins the user messages beside it, since many templates
// insist that the roles alternate.
Messages place_system_messages(Messages messages, const TemplateAbilities& abilities) {
  Messages placed;
  bool leading = true;
  bool follows_recast = false;
  for (ChatMessage& message : messages) {
    const bool is_system = message.role == Role::kSystem;
    leading = leading && is_system;
    const bool recast = is_system && !(leading ? abilities.system : abilities.late_system);
    if (recast) message = {.role = Role::kUser, .content = std::move(message.content)};
    const bool may_merge = leading || recast || follows_recast;
    if (may_merge && !placed.empty() && placed.back().role == message.role) {
      append_paragraph(placed.back().content, message.content);
    } else {
      placed.push_back(std::move(message));
    }
    follows_recast = recast;
  }
  return placed;
}

void ensure_user_before_results(Messages& messages) {
  const auto has = [&](Role role) {
    return std::any_of(messages.begin(), messages.end(),
                       [&](const ChatMessage& message) { return message.role == role; });
  };
  if (has(Role::kTool) && !has(Role::kUser)) {
    messages.insert(messages.begin() + (messages[0].role == Role::kSystem), {.role = Role::kUser});
  }
}

// One turn for each call, followed by its result: that with its id, or else that in its position.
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

ChatMessage calling(std::initializer_list<const char*> names) {
  ChatMessage message{.role = Role::kAssistant};
  for (const char* name : names) message.tool_calls.push_back({.id = name, .name = name});
  return message;
}

}  // namespace

TemplateAbilities probe_abilities(const std::function<std::string(const Conversation&)>& render) {
  const auto shows = [&](Messages messages, std::initializer_list<std::string_view> in_order) {
    std::string text;
    try {
      text = render({.messages = std::move(messages)});
    } catch (const Error&) {
      return false;
    }
    size_t at = 0;
    for (const std::string_view part : in_order) at = text.find(part, at);
    return at != std::string::npos;
  };
  const ChatMessage system{Role::kSystem, "PROBE_SYSTEM"};
  const ChatMessage question{Role::kUser, "PROBE_QUESTION"};
  const ChatMessage answer{Role::kAssistant, "PROBE_ANSWER"};
  const ChatMessage late{Role::kSystem, "PROBE_LATE"};
  // A template that fails even this needs something more, such as a kwarg, and tells us nothing.
  if (!shows({question}, {question.content})) return {};

  TemplateAbilities abilities;
  abilities.system = shows({system, question}, {system.content});
  abilities.late_system = shows({system, question, answer, late, question},
                                {system.content, answer.content, late.content, question.content});
  // Mistral's templates take only ids of nine characters.
  abilities.parallel_calls =
      !shows({question, calling({"probeOne1"})}, {"probeOne1"}) ||
      shows({question, calling({"probeOne1", "probeTwo2"})}, {"probeOne1", "probeTwo2"});
  return abilities;
}

Messages shape_messages(Messages messages, const TemplateAbilities& abilities) {
  messages = place_system_messages(std::move(messages), abilities);
  ensure_user_before_results(messages);
  return abilities.parallel_calls ? std::move(messages) : split_parallel_calls(std::move(messages));
}

}  // namespace ternd
