#include "engine/grammar/schema_compiler.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/grammar/common_starts.h"
#include "engine/grammar/text/rule_compiler.h"

namespace ternd::grammar {

SchemaCompiler::SchemaCompiler(const boost::json::value& root, SchemaPolicy& policy,
                               Grammar& grammar, const TextGrammar* strings,
                               const TaggedSyntax* tagged)
    : root_(root),
      strings_(strings),
      policy_(policy),
      grammar_(grammar),
      reader_(root, policy),
      json_(grammar, tagged),
      charged_memory_(grammar.memory()) {}

NodeId SchemaCompiler::value(const SchemaSet& schemas) {
  SchemaSet key = reader_.simplified(schemas);
  // Schemas that only name the same type share a node, so that more alternatives begin alike.
  if (key.size() == 1 && has_only(*key[0], "type") && key[0]->at("type").is_string()) {
    key = bare_types_.try_emplace(key[0]->at("type").get_string(), key).first->second;
  }
  const auto [entry, is_new] = nodes_.try_emplace(std::move(key));
  if (is_new) {
    entry->second = grammar_.never();
    unfinished_.emplace_back(*entry);
  }
  return entry->second;
}

NodeId SchemaCompiler::value(const Shape& shape, JsonTypes types) {
  using enum JsonTypes::Bit;
  policy_.spend(grammar_.memory() - charged_memory_);
  charged_memory_ = grammar_.memory();
  types.bits &= shape.written_types.bits;
  if (shape.values) return listed_value(shape, types);

  std::vector<NodeId> nodes;
  if (types.has(kString)) {
    const std::optional<NodeId> text = bare_string(shape, json_.string_form());
    nodes.push_back(text ? json_.quoted(*text) : json_.string(shape.length));
  }
  if (types.has(kNumber)) nodes.push_back(number(shape, !types.has(kFraction)));
  if (types.has(kBoolean)) nodes.push_back(grammar_.one_of({"true", "false"}));
  if (types.has(kNull)) nodes.push_back(grammar_.text("null"));
  if (types.has(kArray)) nodes.push_back(array(shape));
  if (types.has(kObject)) nodes.push_back(object(shape));
  return nodes.size() == 1 ? nodes.front() : grammar_.any_of(std::move(nodes));
}

std::optional<NodeId> SchemaCompiler::bare_string(const Shape& shape, const TextForm& form) {
  if (strings_ != nullptr) {
    const size_t before = grammar_.memory();
    const NodeId node = add_text_grammar(*strings_, form, grammar_, policy_.budget());
    charged_memory_ += grammar_.memory() - before;
    return node;
  }
  if (shape.text == nullptr) return std::nullopt;
  try {
    return grammar_.lexeme(policy_.patterns().lexeme(shape.text, form));
  } catch (const Error& error) {
    policy_.spend(kCostOfRefusal);
    policy_.cannot_enforce(shape.pattern != nullptr ? "pattern" : "format", shape.source,
                           error.what());
    return std::nullopt;
  }
}

NodeId SchemaCompiler::bare_key(const Shape::KeyGroup& group, const TextForm& form, Bounds length) {
  PatternLibrary& library = policy_.patterns();
  return grammar_.lexeme(library.lexeme(library.with_length(group.keys, length), form));
}

NodeId SchemaCompiler::finish(NodeId node) {
  while (!unfinished_.empty()) {
    const auto [schemas, parent] = std::move(unfinished_.back());
    unfinished_.pop_back();
    std::vector<NodeId> alternatives;
    for (const Shape& shape : reader_.shapes(schemas)) {
      alternatives.push_back(value(shape, {JsonTypes::kAll}));
    }
    for (const NodeId alternative : share_common_starts(grammar_, alternatives)) {
      grammar_.add_alternative(parent, alternative);
    }
  }
  if (grammar_[node].is_viable()) return node;
  const std::string path = path_to_dead_end();
  fail("no value satisfies it{}", path.empty() ? "" : " at " + quote(path));
}

// Follows the required properties that no value fits.
std::string SchemaCompiler::path_to_dead_end() {
  constexpr int kMaxSteps = 16;
  const auto is_dead_end = [&](const Shape::Property& property) {
    const auto known = nodes_.find(reader_.simplified(property.schemas));
    return property.is_required && known != nodes_.end() && !grammar_[known->second].is_viable();
  };
  std::string path;
  SchemaSet schemas = {&root_};
  for (int step = 0; step < kMaxSteps; ++step) {
    const std::vector<Shape> forms = reader_.shapes(schemas);
    if (forms.empty()) break;
    const auto found = std::ranges::find_if(forms[0].properties, is_dead_end);
    if (found == forms[0].properties.end()) break;
    path.append(step == 0 ? "" : ".").append(found->name);
    schemas = found->schemas;
  }
  return path;
}

NodeId SchemaCompiler::listed_value(const Shape& shape, JsonTypes types) {
  std::vector<std::string> texts;
  for (const boost::json::value* listed : *shape.values) {
    if (!types.has(JsonTypes::of(*listed))) continue;
    if (std::optional<std::string> text = json_.spell(*listed)) texts.push_back(std::move(*text));
  }
  return json_.one_of(texts);
}

NodeId SchemaCompiler::array(const Shape& shape) {
  if (shape.has_unique_items) {
    if (auto items = listed_items(shape)) {
      return json_.distinct_array(std::move(*items), shape.item_count);
    }
    policy_.cannot_enforce(
        "uniqueItems", shape.source,
        fmt::format("the items are not an 'enum' of up to {} values", Matcher::kMaxReadings));
  }
  std::vector<NodeId> first_items;
  for (const SchemaSet& schemas : shape.first_items) first_items.push_back(value(schemas));
  return json_.array(first_items, value(shape.later_items), shape.item_count);
}

// The different values that an array's items can have, if they are few and known.
std::optional<std::vector<NodeId>> SchemaCompiler::listed_items(const Shape& shape) {
  static const boost::json::value constants[] = {true, false, nullptr};
  if (!shape.first_items.empty()) return std::nullopt;
  SchemaSet values;
  for (const Shape& item : reader_.shapes(shape.later_items)) {
    if (item.values) {
      values.insert(values.end(), item.values->begin(), item.values->end());
      continue;
    }
    if ((item.written_types.bits & ~(JsonTypes::kBoolean | JsonTypes::kNull)) != 0)
      return std::nullopt;
    for (const boost::json::value& constant : constants) {
      if (item.written_types.has(JsonTypes::of(constant))) values.push_back(&constant);
    }
  }
  if (values.size() > Matcher::kMaxReadings) return std::nullopt;
  std::vector<NodeId> items;
  std::set<std::string> spellings;  // 1 and 1.0 have the same one
  for (auto each = values.begin(); each != values.end(); ++each) {
    std::optional<std::string> text = json_.spell(**each);
    if (!text) continue;
    if (text == "-0") text = "0";
    policy_.spend((text->size() / 8 + 4) * items.size());
    const auto is_equal = [&](const boost::json::value* earlier) { return *earlier == **each; };
    if (spellings.insert(*text).second && std::none_of(values.begin(), each, is_equal)) {
      items.push_back(json_.literal(*text));
    }
  }
  return items;
}

NodeId SchemaCompiler::object(const Shape& shape) {
  std::vector<Member> members;
  std::vector<std::string_view> names;
  for (const auto& [name, schemas, is_required] : shape.properties) {
    members.push_back({json_.member(name, value(schemas)), is_required});
    names.push_back(name);
  }
  std::vector<NodeId> extras;
  if (shape.max_extras > 0 && shape.key_groups) {
    for (const Shape::KeyGroup& group : *shape.key_groups) {
      const NodeId key = bare_key(group, json_.key_form(), json_.key_length());
      extras.push_back(json_.member_with(key, value(group.schemas)));
    }
  } else if (shape.max_extras > 0) {
    extras.push_back(json_.other_member(names, value(shape.extra_properties)));
  }
  return json_.object(members, grammar_.any_of(std::move(extras)), shape.max_extras);
}

NodeId SchemaCompiler::number(const Shape& shape, bool only_integers) {
  if (shape.step > 1) return add_multiples(grammar_, shape.range, shape.step);
  if (shape.range.low || shape.range.high) return add_numbers(grammar_, shape.range, only_integers);
  const auto [entry, is_new] = open_ranges_.try_emplace(only_integers);
  if (is_new) entry->second = add_numbers(grammar_, {}, only_integers);
  return entry->second;
}

}  // namespace ternd::grammar
