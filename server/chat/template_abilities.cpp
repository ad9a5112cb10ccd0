#include "server/chat/template_abilities.h"

#include <boost/json/parse.hpp>
#include <initializer_list>
#include <optional>

#include "engine/base/error.h"

namespace ternd {
namespace {

constexpr char kProbeTools[] = R"([{"type": "function", "function": {
    "name": "probeOne1", "description": "PROBE_TOOL", "parameters": {"type": "object",
    "properties": {"key": {"type": "string", "description": "Any."}}}}}])";

bool holds_in_order(std::string_view text, std::initializer_list<std::string_view> parts) {
  size_t at = 0;
  for (const std::string_view part : parts) at = text.find(part, at);
  return at != std::string_view::npos;
}

ChatMessage calling(std::initializer_list<const char*> names) {
  ChatMessage message{.role = Role::kAssistant};
  for (const char* name : names) message.tool_calls.push_back({name, name, {{"key", "PROBE"}}});
  return message;
}

class Prober {
 public:
  Prober(const RenderProbe& render, const CallFormPtr& shown_form)
      : render_(render), shown_form_(shown_form) {}

  TemplateAbilities probe() const {
    TemplateAbilities abilities;
    // A template that fails even this needs something more, such as a kwarg, and tells us nothing.
    if (!shows({question_}, {question_.content})) return abilities;
    probe_roles(abilities);
    probe_tools(abilities);
    probe_reasoning(abilities);
    return abilities;
  }

 private:
  void probe_roles(TemplateAbilities& abilities) const {
    const ChatMessage system{Role::kSystem, "PROBE_SYSTEM"};
    const ChatMessage late{Role::kSystem, "PROBE_LATE"};
    abilities.system = shows({system, question_}, {system.content});
    abilities.system_at_any_end = shows({system, question_, answer_}, {system.content});
    abilities.late_system =
        shows({system, question_, answer_, late, question_},
              {system.content, answer_.content, late.content, question_.content});
    abilities.no_user = !abilities.system || text_of({{system}, tools_}).has_value();
    abilities.any_order = shows({answer_, answer_, question_, question_}, {});
  }

  void probe_tools(TemplateAbilities& abilities) const {
    const ChatMessage call = calling({"probeOne1"});
    const ChatMessage result{
        .role = Role::kTool, .content = "PROBE_RESULT", .tool_call_id = "probeOne1"};
    abilities.calls = shows({question_, call, result}, {"probeOne1", result.content});
    if (abilities.calls) {
      abilities.result_picture_markup = probe_picture_markup(render_, Role::kTool);
      abilities.parallel_calls =
          shows({question_, calling({"probeOne1", "probeTwo2"})}, {"probeOne1", "probeTwo2"});
      abilities.any_call_id = shows({question_, calling({"call_1"})}, {});
      const ChatMessage remark{Role::kAssistant, answer_.content, "", call.tool_calls};
      abilities.text_beside_calls = shows({question_, remark, result}, {remark.content});
      abilities.text_before_results =
          !abilities.text_beside_calls ||
          shows({question_, remark, result}, {remark.content, result.content});
    }
    const std::string offer = text_of({{question_}, tools_}).value_or("");
    if (holds_in_order(offer, {"probeOne1"})) {
      // A template that drops past calls may still explain the usual form in words.
      const bool explains = holds_in_order(offer, {tagged_json_form()->marker, "\"arguments\""});
      abilities.call_form = shown_form_ || !explains ? shown_form_ : tagged_json_form();
    }
    abilities.tools = abilities.call_form != nullptr;
  }

  void probe_reasoning(TemplateAbilities& abilities) const {
    const ChatMessage thought{Role::kAssistant, answer_.content, "PROBE_THOUGHT"};
    abilities.reasoning = shows({question_, thought}, {thought.reasoning});
    for (const std::string_view name : kEffortNames) {
      if (text_of({{question_}, {}, {{"enable_thinking", true}, {"reasoning_effort", name}}})) {
        abilities.efforts.push_back(*find_effort(name));
      }
    }
  }

  std::optional<std::string> text_of(const Conversation& conversation) const {
    try {
      return render_(conversation);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool shows(std::vector<ChatMessage> messages,
             std::initializer_list<std::string_view> in_order) const {
    const std::optional<std::string> text = text_of({std::move(messages)});
    return text && holds_in_order(*text, in_order);
  }

  const RenderProbe& render_;
  const CallFormPtr& shown_form_;
  ChatMessage question_{Role::kUser, "PROBE_QUESTION"};
  ChatMessage answer_{Role::kAssistant, "PROBE_ANSWER"};
  boost::json::array tools_ = boost::json::parse(kProbeTools).as_array();
};

}  // namespace

std::string probe_picture_markup(const RenderProbe& render, Role role) try {
  constexpr std::string_view kBefore = "PROBE_BEFORE";
  Conversation conversation;
  if (role == Role::kTool) conversation.messages = {{Role::kUser, "PROBE"}, calling({"probeOne1"})};
  conversation.messages.push_back(
      {.role = role,
       .content = std::string(kBefore) + conversation.pictures.add(nullptr) + "PROBE_AFTER",
       .tool_call_id = role == Role::kTool ? "probeOne1" : ""});
  const std::string text = render(conversation);
  const size_t before = text.find(kBefore);
  if (before == std::string::npos) return {};
  const size_t begin = before + kBefore.size();
  return text.substr(begin, text.find("PROBE_AFTER", begin) - begin);
} catch (const Error&) {
  return {};
}

bool shows_question(const RenderProbe& render) try {
  return holds_in_order(render({.messages = {{Role::kUser, "PROBE_QUESTION"}}}),
                        {"PROBE_QUESTION"});
} catch (const Error&) {
  return false;
}

TemplateAbilities probe_abilities(const RenderProbe& render, const CallFormPtr& shown_form) {
  return Prober(render, shown_form).probe();
}

}  // namespace ternd
