#include "engine/grammar/schema_compiler.h"

#include "engine/base/error.h"
#include "engine/grammar/common_starts.h"

namespace ternd::grammar {

SchemaCompiler::SchemaCompiler(const boost::json::value& root, SchemaPolicy& policy,
                               Grammar& grammar)
    : policy_(policy),
      grammar_(grammar),
      reader_(root, policy),
      json_(grammar),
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
    nodes.push_back(shape.format != nullptr ? json_.quoted(shape.format->add(grammar_))
                                            : json_.string(shape.length));
  }
  if (types.has(kNumber)) nodes.push_back(number(shape, !types.has(kFraction)));
  if (types.has(kBoolean)) nodes.push_back(grammar_.one_of({"true", "false"}));
  if (types.has(kNull)) nodes.push_back(grammar_.text("null"));
  if (types.has(kArray)) nodes.push_back(array(shape));
  if (types.has(kObject)) nodes.push_back(object(shape));
  return nodes.size() == 1 ? nodes.front() : grammar_.any_of(std::move(nodes));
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
  if (!grammar_[node].is_viable()) fail("no value satisfies it");
  return node;
}

NodeId SchemaCompiler::listed_value(const Shape& shape, JsonTypes types) {
  std::vector<std::string> texts;
  for (const boost::json::value* listed : *shape.values) {
    if (types.has(JsonTypes::of(*listed))) texts.push_back(spell_json(*listed));
  }
  return grammar_.one_of(texts);
}

NodeId SchemaCompiler::array(const Shape& shape) {
  std::vector<NodeId> first_items;
  for (const SchemaSet& schemas : shape.first_items) first_items.push_back(value(schemas));
  return json_.array(first_items, value(shape.later_items), shape.item_count);
}

NodeId SchemaCompiler::object(const Shape& shape) {
  std::vector<Member> members;
  std::vector<std::string_view> names;
  for (const auto& [name, schemas, is_required] : shape.properties) {
    members.push_back({json_.member(name, value(schemas)), is_required});
    names.push_back(name);
  }
  const NodeId extra = shape.max_extras == 0
                           ? grammar_.never()
                           : json_.other_member(names, value(shape.extra_properties));
  return json_.object(members, extra, shape.max_extras);
}

NodeId SchemaCompiler::number(const Shape& shape, bool only_integers) {
  if (shape.range.low || shape.range.high) return add_numbers(grammar_, shape.range, only_integers);
  const auto [entry, is_new] = open_ranges_.try_emplace(only_integers);
  if (is_new) entry->second = add_numbers(grammar_, {}, only_integers);
  return entry->second;
}

}  // namespace ternd::grammar
