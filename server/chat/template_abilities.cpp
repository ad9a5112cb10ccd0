#include "server/chat/template_abilities.h"

#include <boost/json/parse.hpp>
#include <initializer_list>
#include <optional>

#include "engine/base/error.h"
#include "server/reply/tags.h"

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

// Reads the syntax from a prompt with tools and a past call. A template that drops the call may
// still explain the syntax in words.
CallSyntax syntax_shown_in(std::string_view text, bool shows_calls) {
  if (holds_in_order(text, {tags::kCall, "<function=probeOne1>", "<parameter=key>"})) {
    return CallSyntax::kParameters;
  }
  if (holds_in_order(text, {tags::kCall, shows_calls ? "\"probeOne1\"" : "", "\"arguments\""})) {
    return CallSyntax::kTaggedJson;
  }
  const bool is_bare = holds_in_order(text, {R"({"name": "probeOne1", "parameters": {"key")"});
  return is_bare ? CallSyntax::kBareJson : CallSyntax::kNone;
}

class Prober {
 public:
  explicit Prober(const RenderProbe& render) : render_(render) {}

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
      abilities.parallel_calls =
          shows({question_, calling({"probeOne1", "probeTwo2"})}, {"probeOne1", "probeTwo2"});
      abilities.any_call_id = shows({question_, calling({"call_1"})}, {});
      const ChatMessage remark{Role::kAssistant, answer_.content, "", call.tool_calls};
      abilities.text_beside_calls = shows({question_, remark, result}, {remark.content});
    }
    const std::string offer = text_of({{question_}, tools_}).value_or("");
    if (holds_in_order(offer, {"probeOne1"})) {
      const std::string exchange = text_of({{question_, call, result}, tools_}).value_or(offer);
      abilities.syntax = syntax_shown_in(exchange, abilities.calls);
    }
    abilities.tools = abilities.syntax != CallSyntax::kNone;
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
  ChatMessage question_{Role::kUser, "PROBE_QUESTION"};
  ChatMessage answer_{Role::kAssistant, "PROBE_ANSWER"};
  boost::json::array tools_ = boost::json::parse(kProbeTools).as_array();
};

}  // namespace

TemplateAbilities probe_abilities(const RenderProbe& render) { return Prober(render).probe(); }

}  // namespace ternd
