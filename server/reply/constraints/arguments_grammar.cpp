#include "server/reply/constraints/arguments_grammar.h"

#include <fmt/core.h>

#include "engine/grammar/schema_compiler.h"
#include "server/reply/constraints/call_grammar.h"
#include "server/reply/constraints/text_automata.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd::constraints {
namespace {

using namespace grammar;

constexpr Bounds kExtraKeyLength{1, 64};

// Writes each value as ParameterReader will read it: a string bare, and the rest as JSON.
class ParameterBlocks {
 public:
  ParameterBlocks(const boost::json::value& parameters, const ReplyFormat& format,
                  SchemaCompiler& compiler, Grammar& grammar)
      : parameters_(parameters),
        compiler_(compiler),
        grammar_(grammar),
        spelling_(*format.calls->spelling.parameters),
        texts_(text_automata(format)),
        before_string_(add_markup(spelling_.before_string.substr(1), grammar)),
        before_other_(add_markup(spelling_.before_other.substr(1), grammar)),
        closing_(add_markup(spelling_.value_closing, grammar)),
        gap_(add_markup(spelling_.gap, grammar)) {}

  NodeId add(const Shape& object) {
    std::vector<Member> members;
    std::vector<std::string> keys;
    const std::string key_end = spelling_.before_string.substr(0, 1);
    for (const auto& [name, schemas, is_required] : object.properties) {
      keys.push_back(fmt::format("{}{}", name, key_end));
      const bool is_writable = name.find_first_of(key_end + '\n') == std::string_view::npos;
      const NodeId key = is_writable ? grammar_.tag(keys.back()) : grammar_.never();
      members.push_back({block(key, name, schemas), is_required});
    }
    NodeId extra = grammar_.never();
    if (object.max_extras > 0 && object.key_groups) {
      for (const Shape::KeyGroup& group : *object.key_groups) {
        const NodeId name =
            compiler_.bare_key(group, {.forbidden = {key_end, "\n"}}, kExtraKeyLength);
        grammar_.add_alternative(
            extra, block(grammar_.sequence({name, grammar_.tag(key_end)}), "\n", group.schemas));
      }
    } else if (object.max_extras > 0) {
      const NodeId key = grammar_.lexeme({.automaton = texts_.parameter_key,
                                          .length = kExtraKeyLength,
                                          .except = keys.empty() ? nullptr : one_of_texts(keys),
                                          .takes_tags = true});
      extra = block(key, "\n", object.extra_properties);  // as a name that no schema lists
    }
    const NodeId opening = grammar_.tag(spelling_.key_opening);
    return add_members(grammar_, members, extra, object.max_extras,
                       {opening, opening, grammar_.sequence({})});
  }

 private:
  NodeId block(NodeId key, std::string_view name, const SchemaSet& schemas) {
    JsonTypes read = parameter_types(parameters_, name);
    if (read.bits == 0) read.bits = JsonTypes::kString;
    const bool is_bare = read.has(JsonTypes::kString);
    const JsonTypes as_json{is_bare ? read.bits & ~JsonTypes::kString : JsonTypes::kAll};
    std::vector<NodeId> strings;
    std::vector<NodeId> others;
    for (const Shape& shape : compiler_.shapes(schemas)) {
      if (is_bare && shape.written_types.has(JsonTypes::kString))
        strings.push_back(text(shape, read));
      others.push_back(closed(compiler_.value(shape, as_json)));
    }
    const NodeId value =
        grammar_.any_of({grammar_.sequence({before_string_, grammar_.any_of(strings)}),
                         grammar_.sequence({before_other_, grammar_.any_of(others)})});
    return grammar_.sequence({key, value, gap_});
  }

  NodeId closed(NodeId value) { return grammar_.sequence({value, closing_}); }

  NodeId text(const Shape& shape, JsonTypes read) {
    if (shape.values) return closed(listed_text(*shape.values));
    const bool may_be_misread = read.has(JsonTypes::kArray) || read.has(JsonTypes::kObject);
    const TextForm form{.forbidden = texts_.not_in_values,
                        .may_start_with_bracket = !may_be_misread};
    if (const std::optional<NodeId> bare = compiler_.bare_string(shape, form)) return closed(*bare);
    // A narrow range of lengths rules out the closing's first byte. Otherwise a partial closing
    // could come too early to end the value, and be too long to be part of it.
    const Bounds length = shape.length;
    if (length.min > 0 && length.max - length.min < std::ssize(spelling_.value_closing)) {
      return grammar_.sequence(
          {grammar_.lexeme(
               {.automaton = may_be_misread ? texts_.unbracketed_line : texts_.parameter_line,
                .length = length,
                .takes_tags = true}),
           add_markup(spelling_.value_closing.substr(1), grammar_)});
    }
    return grammar_.lexeme(
        {.automaton = may_be_misread ? texts_.unbracketed_text : texts_.parameter_text,
         .length = length,
         .takes_tags = true});
  }

  NodeId listed_text(const std::vector<const boost::json::value*>& values) {
    std::vector<std::string> texts;
    for (const boost::json::value* value : values) {
      if (!value->is_string()) continue;
      const std::string text(value->get_string());
      if (texts_.parameter_text->accepts_after(0, text + spelling_.value_closing))
        texts.push_back(text);
    }
    return grammar_.one_of(texts);
  }

  const boost::json::value& parameters_;
  SchemaCompiler& compiler_;
  Grammar& grammar_;
  const ParameterSpelling& spelling_;
  const TextAutomata& texts_;
  NodeId before_string_;  // these two lack their first byte, which ends the key
  NodeId before_other_;
  NodeId closing_;
  NodeId gap_;
};

// Clients describe a tool that takes nothing by an empty list of properties, or by nothing at all.
bool lists_all_parameters(const boost::json::value& parameters) {
  const boost::json::object* schema = parameters.if_object();
  return schema != nullptr && (schema->empty() || schema->contains("properties"));
}

}  // namespace

NodeId add_arguments(const boost::json::value& parameters, const ReplyFormat& format,
                     SchemaPolicy& policy, Grammar& grammar, const TextGrammar* strings) {
  const std::optional<TaggedSyntax>& tagged = text_automata(format).tagged;
  SchemaCompiler compiler(parameters, policy, grammar, strings, tagged ? &*tagged : nullptr);
  std::vector<NodeId> forms;
  for (Shape& shape : compiler.shapes({&parameters})) {
    if (!shape.written_types.has(JsonTypes::kObject)) continue;
    const bool describes_extras = !shape.extra_properties.empty() || shape.key_groups;
    if (!describes_extras && lists_all_parameters(parameters)) shape.max_extras = 0;
    if (!format.calls->spelling.parameters) {
      forms.push_back(compiler.value(shape, {JsonTypes::kObject}));
      continue;
    }
    if (shape.values) policy.cannot_enforce("enum");
    forms.push_back(ParameterBlocks(parameters, format, compiler, grammar).add(shape));
  }
  return compiler.finish(grammar.any_of(forms));
}

}  // namespace ternd::constraints
