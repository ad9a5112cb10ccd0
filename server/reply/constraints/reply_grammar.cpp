#include "server/reply/constraints/reply_grammar.h"

#include <algorithm>
#include <unordered_set>

#include "engine/base/json.h"
#include "engine/base/quote.h"
#include "engine/grammar/schema_compiler.h"
#include "engine/grammar/text/rule_compiler.h"
#include "server/base/api_error.h"
#include "server/reply/constraints/arguments_grammar.h"
#include "server/reply/constraints/call_grammar.h"
#include "server/reply/constraints/channel_grammar.h"
#include "server/reply/constraints/text_automata.h"

namespace ternd::constraints {
namespace {

namespace json = boost::json;
using namespace grammar;
using Mode = SchemaPolicy::Mode;

constexpr int kMaxBlanksAfterReasoning = 4;

Tool read_tool(const json::value& tool) {
  static const json::value no_parameters = json::object();
  const json::object& function = tool.at("function").as_object();
  const json::value* parameters = function.if_contains("parameters");
  const json::value* strict = function.if_contains("strict");
  return {
      .name = function.at("name").as_string(),
      .parameters = parameters != nullptr && !parameters->is_null() ? parameters : &no_parameters,
      .is_strict = strict != nullptr && *strict == true};
}

void narrow_numbers(json::value& value, bool is_listed) {
  if (json::object* members = value.if_object()) {
    for (auto& member : *members) {
      narrow_numbers(member.value(),
                     is_listed || member.key() == "enum" || member.key() == "const");
    }
  } else if (json::array* items = value.if_array()) {
    for (json::value& item : *items) narrow_numbers(item, is_listed);
  } else if (wide_number(value)) {
    if (is_listed) fail("it lists a number that does not fit in 64 bits");
    value = *nearest_double(value);
  }
}

// Grammars know no wide numbers, so each becomes a double. Throws an Error if `enum` or `const`
// lists one, because the model would then be made to write it wrongly.
json::value without_wide_numbers(json::value schema) {
  narrow_numbers(schema, false);
  return schema;
}

[[noreturn]] void refuse_tool_choice(std::string_view reason) {
  throw api::ApiError(400, "invalid_value",
                      fmt::format("'tool_choice' requires a call, but {}.", reason), "tool_choice");
}

[[noreturn]] void refuse_schema(std::string_view owner, bool is_strict, const Error& error,
                                std::string field) {
  throw api::ApiError(
      400, "invalid_value",
      fmt::format("The schema of {} {} {}.", owner,
                  is_strict ? "is strict, but" : "cannot be used, since", error.what()),
      std::move(field));
}

[[noreturn]] void refuse_grammar(std::string_view owner, const Error& error, std::string field) {
  throw api::ApiError(
      400, "invalid_value",
      fmt::format("The constraint of {} cannot be used, since {}.", owner, error.what()),
      std::move(field));
}

std::string grammar_key(const TextGrammar* source) {
  if (source == nullptr) return "-";
  json::array texts(source->choices.begin(), source->choices.end());
  texts.emplace_back(source->definition);
  return fmt::format("{}{}", static_cast<int>(source->syntax), json_text(texts));
}

// A tool that is not strict takes any arguments if its schema cannot be compiled, since agents send
// dozens of tools that their users did not write.
class ReplyBuilder {
 public:
  ReplyBuilder(const ReplyPlan& plan, Grammar& grammar) : plan_(plan), grammar_(grammar) {}

  NodeId build() {
    std::vector<CallGrammar::Callable> tools;
    for (const Tool& tool : plan_.tools) tools.push_back({tool.name, arguments(tool)});
    if (plan_.format.turn.has_channels) {
      return add_channel_reply(plan_, tools, limited_answer(), grammar_);
    }
    CallGrammar calls(plan_.format, std::move(tools), plan_.allows_several_calls, grammar_);
    const bool is_free = !plan_.requires_call && !plan_.limits_answer();
    const NodeId answer =
        is_free ? calls.prose_and_calls() : grammar_.any_of({calls.only_calls(), limited_answer()});
    if (plan_.format.thinking == Thinking::kNever) return answer;

    const NodeId blanks = grammar_.lexeme(
        {.automaton = run_of_bytes("\n "), .length = {0, is_free ? 0 : kMaxBlanksAfterReasoning}});
    const NodeId from_reasoning = grammar_.sequence(
        {grammar_.lexeme({.automaton = text_automata(plan_.format).reasoning, .takes_tags = true}),
         blanks, answer});
    if (plan_.format.thinking == Thinking::kOpen) return from_reasoning;
    return grammar_.any_of(
        {grammar_.sequence({grammar_.tag(plan_.format.turn.reasoning_opening), from_reasoning}),
         answer});
  }

 private:
  NodeId limited_answer() {
    if (plan_.text_grammar == nullptr) return json_answer();
    try {
      return add_text_grammar(*plan_.text_grammar, {}, grammar_, strict_.budget());
    } catch (const Error& error) {
      refuse_grammar(fmt::format("'{}'", plan_.schema_field), error, plan_.schema_field);
    }
  }

  NodeId json_answer() {
    if (plan_.schema == nullptr) return grammar_.never();
    try {
      const json::value schema = without_wide_numbers(*plan_.schema);
      SchemaCompiler compiler(schema, plan_.is_schema_strict ? strict_ : loose_answer_, grammar_);
      return compiler.finish(compiler.value({&schema}));
    } catch (const Error& error) {
      const std::string& field = plan_.schema_field;
      refuse_schema(fmt::format("'{}'", field), plan_.is_schema_strict, error, field);
    }
  }

  NodeId arguments(const Tool& tool) {
    try {
      return add_arguments(without_wide_numbers(*tool.parameters), plan_.format,
                           tool.is_strict ? strict_ : loose_, grammar_, tool.input);
    } catch (const Error& error) {
      if (tool.input != nullptr) refuse_grammar("the tool " + quote(tool.name), error, "tools");
      if (tool.is_strict) refuse_schema("the tool " + quote(tool.name), true, error, "tools");
      if (!any_arguments_) {
        any_arguments_ =
            add_arguments(json::object{{"type", "object"}}, plan_.format, fallback_, grammar_);
      }
      return *any_arguments_;
    }
  }

  const ReplyPlan& plan_;
  Grammar& grammar_;
  SchemaPolicy strict_{Mode::kStrict};
  SchemaPolicy loose_{Mode::kLoose};  // has its own budget, so that it cannot exhaust strict_'s
  SchemaPolicy loose_answer_{Mode::kLooseAnswer};
  SchemaPolicy fallback_{Mode::kLoose};
  std::optional<NodeId> any_arguments_;
};

}  // namespace

ReplyPlan::ReplyPlan(const ReplyRules& rules, const ReplyFormat& reply_format,
                     const json::array& declared)
    : format(reply_format),
      requires_call(rules.tool_choice == ToolChoice::kRequired),
      allows_several_calls(rules.parallel_calls && !rules.required_tool && format.calls &&
                           format.calls->spelling.allows_several),
      schema(rules.schema && !rules.grammar && !requires_call ? &*rules.schema : nullptr),
      text_grammar(rules.grammar && !requires_call ? &*rules.grammar : nullptr),
      is_schema_strict(rules.strict_schema),
      schema_field(rules.schema_field) {
  if (limits_answer() && format.thinking != Thinking::kOpen) continued = rules.continued;
  if (schema != nullptr) {
    continued.remove_prefix(std::min(continued.find_first_not_of(" \t\r\n"), continued.size()));
  }
  if (requires_call && declared.empty()) refuse_tool_choice("there are no tools");
  if (!format.calls) {
    if (requires_call) refuse_tool_choice("this model's calls are in a form that is not supported");
    return;
  }
  if (rules.tool_choice == ToolChoice::kNone) return;
  std::unordered_set<std::string_view> names;
  for (const json::value& entry : declared) {
    Tool tool = read_tool(entry);
    const auto input = rules.tool_grammars.find(tool.name);
    if (input != rules.tool_grammars.end()) {
      tool.input = &input->second;
      tool.is_strict = true;
    }
    const bool is_wanted = !rules.required_tool || tool.name == *rules.required_tool;
    if (is_wanted && names.insert(tool.name).second) tools.push_back(tool);
  }
  if (requires_call && tools.empty()) {
    refuse_tool_choice(fmt::format("no tool is named {}", quote(*rules.required_tool)));
  }
}

bool ReplyPlan::needs_grammar() const {
  return requires_call || limits_answer() ||
         std::any_of(tools.begin(), tools.end(), [](const Tool& tool) { return tool.is_strict; });
}

// JSON cannot start with a tag, and a header tells a call from an answer.
bool ReplyPlan::answer_may_pass_for_call() const {
  if (tools.empty() || !continued.empty() || format.turn.has_channels) return false;
  return text_grammar != nullptr || (schema != nullptr && format.calls->is_bare());
}

ReplyPlan ReplyPlan::with_only_calls() const {
  ReplyPlan plan = *this;
  plan.requires_call = true;
  plan.schema = nullptr;
  plan.text_grammar = nullptr;
  return plan;
}

std::string ReplyPlan::key() const {
  std::string key = fmt::format(
      "{} {} {} {} {} {}", reply_markup(format), static_cast<int>(format.thinking), requires_call,
      allows_several_calls, is_schema_strict, schema != nullptr ? json_text(*schema) : "");
  key += fmt::format(" {} {} {}", grammar_key(text_grammar), json_text(json::value(continued)),
                     format.is_in_answer);
  for (const Tool& tool : tools) {
    key += fmt::format("\n{} {} {} {}", json_text(json::value(tool.name)), tool.is_strict,
                       json_text(*tool.parameters), grammar_key(tool.input));
  }
  return key;
}

NodeId add_reply(const ReplyPlan& plan, Grammar& grammar) {
  return ReplyBuilder(plan, grammar).build();
}

}  // namespace ternd::constraints
