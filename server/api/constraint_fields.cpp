#include "server/api/constraint_fields.h"

#include <fmt/core.h>

namespace ternd::api {
namespace {

using GrammarSyntax = TextGrammar::Syntax;

// Clients that always send these fields leave them empty.
bool is_blank(const Field& field) {
  return !field || (field.is_string() && field.string().empty()) ||
         (field.is_array() && field.size() == 0);
}

// Gives whether the field holds a constraint, which `rules` then names.
bool claim_constraint(const Field& field, ReplyRules& rules) {
  if (is_blank(field)) return false;
  refuse_second_constraint(field, rules);
  rules.schema_field = field.path();
  return true;
}

void read_schema_field(const Field& field, ReplyRules& rules) {
  if (!claim_constraint(field, rules)) return;
  rules.schema =
      field.is_string() ? try_parse_json(field.string(), field.json_depth()) : field.value();
  if (!rules.schema || !rules.schema->is_object()) {
    field.refuse("must be a JSON Schema, as an object or as its text");
  }
}

void read_grammar_field(const Field& field, GrammarSyntax syntax, ReplyRules& rules) {
  if (!claim_constraint(field, rules)) return;
  rules.grammar = TextGrammar{syntax, std::string(field.string())};
}

void read_rules_field(const Field& field, ReplyRules& rules) {
  if (!claim_constraint(field, rules)) return;
  rules.grammar = TextGrammar::of_rules(std::string(field.string()));
}

void read_choices_field(const Field& field, ReplyRules& rules) {
  if (!claim_constraint(field, rules)) return;
  TextGrammar grammar{.syntax = GrammarSyntax::kChoice};
  for (const Field& choice : field) grammar.choices.emplace_back(choice.string());
  rules.grammar = std::move(grammar);
}

void read_structured_outputs(const Field& outputs, ReplyRules& rules) {
  if (is_blank(outputs)) return;
  read_schema_field(outputs["json"], rules);
  read_grammar_field(outputs["regex"], GrammarSyntax::kRegex, rules);
  read_choices_field(outputs["choice"], rules);
  read_rules_field(outputs["grammar"], rules);
  const Field any_object = outputs["json_object"];
  if (any_object.boolean_or(false) && claim_constraint(any_object, rules)) {
    rules.schema = boost::json::object{{"type", "object"}};
  }
  for (const char* key : {"structural_tag", "whitespace_pattern"}) {
    if (!is_blank(outputs[key])) outputs[key].refuse_unsupported("send a 'grammar' instead");
  }
  for (const char* key : {"disable_any_whitespace", "disable_additional_properties"}) {
    if (outputs[key].boolean_or(false)) outputs[key].refuse_unsupported("leave it out");
  }
}

}  // namespace

void read_constraint_fields(const Field& body, ReplyRules& rules) {
  for (const char* key : {"grammar", "grammar_string", "ebnf"}) {
    read_grammar_field(body[key], GrammarSyntax::kGbnf, rules);
  }
  // Alone, the empty schema asks for any JSON. Beside a `grammar`, it is a client's blank.
  const Field schema = body["json_schema"];
  if (!body["grammar"] || !schema.is_object() || !schema.object().empty()) {
    read_schema_field(schema, rules);
  }
  read_schema_field(body["guided_json"], rules);
  for (const char* key : {"guided_regex", "regex"}) {
    read_grammar_field(body[key], GrammarSyntax::kRegex, rules);
  }
  read_choices_field(body["guided_choice"], rules);
  read_rules_field(body["guided_grammar"], rules);
  read_structured_outputs(body["structured_outputs"], rules);
}

void refuse_second_constraint(const Field& field, const ReplyRules& rules) {
  if (!rules.schema && !rules.grammar) return;
  field.refuse(fmt::format("cannot be used together with '{}'", rules.schema_field));
}

}  // namespace ternd::api
