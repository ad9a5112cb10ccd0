#include "engine/grammar/schema_reader.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/grammar/matcher.h"

namespace ternd::grammar {
namespace {

namespace json = boost::json;

constexpr size_t kMaxCombinationDepth = 64;
constexpr int kDiscriminatorDepth = 2;
constexpr size_t kCostOfComparison = 32;
constexpr size_t kCostOfShapeSet = 2 * sizeof(ShapeSet);

template <typename Value>
bool holds(const std::vector<Value>& values, const Value& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

void check_alternative_count(size_t count) {
  if (count > Matcher::kMaxReadings) {
    fail("its 'anyOf' and 'oneOf' give one value over {} alternatives", Matcher::kMaxReadings);
  }
}

}  // namespace

bool has_only(const json::value& schema, std::string_view keyword) {
  if (!schema.is_object() || !schema.get_object().contains(keyword)) return false;
  return std::ranges::all_of(schema.get_object(), [&](const json::key_value_pair& entry) {
    const std::string_view key = entry.key();
    return key == keyword || key == "title" || key == "description" || key == "default";
  });
}

std::vector<Shape> SchemaReader::shapes(const SchemaSet& schemas, JsonTypes types) {
  const Alternatives alternatives = expand_all(schemas);
  std::vector<Shape> shapes = merge_each(alternatives, types);
  if (policy_.is_strict()) check_one_of(alternatives, shapes);
  return shapes;
}

SchemaSet SchemaReader::simplified(const SchemaSet& schemas) const {
  SchemaSet result;
  for (const json::value* schema : schemas) {
    for (size_t hops = 0; hops < kMaxCombinationDepth && has_only(*schema, "$ref"); ++hops) {
      const json::value* target = resolve(schema->at("$ref"));
      if (target == nullptr) break;
      schema = target;
    }
    policy_.spend(kCostOfComparison + result.size());
    if (!holds(result, schema)) result.push_back(schema);
  }
  return result;
}

SchemaReader::Alternatives SchemaReader::expand_all(const SchemaSet& schemas) {
  Alternatives alternatives(1);
  for (const json::value* schema : schemas) alternatives = combine(alternatives, expand(*schema));
  return alternatives;
}

SchemaReader::Alternatives SchemaReader::expand(const json::value& schema) {
  policy_.spend(8 * kCostOfComparison);
  if (schema.is_bool()) return Alternatives(schema.get_bool() ? 1 : 0);
  if (!schema.is_object()) {
    if (policy_.is_strict()) fail("a schema in it is neither an object nor a boolean");
    return Alternatives(1);
  }
  // A schema that applies itself to the same value adds nothing to its other branches.
  if (holds(path_, &schema)) {
    policy_.cannot_enforce("$ref", &schema.get_object());
    return {};
  }
  if (path_.size() == kMaxCombinationDepth) fail("its '$ref' and 'allOf' nest too deeply");
  path_.push_back(&schema);
  Alternatives alternatives = expand_object(schema.get_object());
  path_.pop_back();
  return alternatives;
}

SchemaReader::Alternatives SchemaReader::expand_object(const json::object& schema) {
  const json::value* negated = schema.if_contains("not");
  if (negated != nullptr && (*negated == true || *negated == json::object())) return {};
  Alternatives alternatives = {{.parts = {&schema}}};
  if (const json::value* reference = schema.if_contains("$ref")) {
    if (const json::value* target = resolve(*reference)) {
      alternatives = combine(alternatives, expand(*target));
    } else {
      policy_.cannot_enforce("$ref", &schema);
    }
  }
  for (const std::string_view keyword : {"allOf", "anyOf", "oneOf"}) {
    const json::value* list = schema.if_contains(keyword);
    if (list == nullptr || list->is_null()) continue;
    if (!list->is_array() || list->get_array().empty()) {
      policy_.cannot_enforce(keyword, &schema);
    } else if (keyword == "allOf") {
      for (const json::value& part : list->get_array()) {
        alternatives = combine(alternatives, expand(part));
      }
    } else {
      alternatives = combine(alternatives, expand_branches(list->get_array(), keyword == "oneOf"));
    }
  }
  return alternatives;
}

SchemaReader::Alternatives SchemaReader::expand_branches(const json::array& branches,
                                                         bool is_exclusive) {
  Alternatives alternatives;
  for (size_t i = 0; i < branches.size(); ++i) {
    for (Alternative& alternative : expand(branches[i])) {
      if (is_exclusive) alternative.branches.emplace_back(&branches, i);
      alternatives.push_back(std::move(alternative));
    }
    check_alternative_count(alternatives.size());
  }
  return alternatives;
}

SchemaReader::Alternatives SchemaReader::combine(const Alternatives& left,
                                                 const Alternatives& right) {
  check_alternative_count(left.size() * right.size());
  Alternatives alternatives;
  for (const Alternative& first : left) {
    for (const Alternative& second : right) {
      policy_.spend(8 * (first.parts.size() + 4) * (second.parts.size() + 4) +
                    kCostOfComparison * (first.branches.size() + second.branches.size()));
      Alternative& both = alternatives.emplace_back(first);
      for (const json::object* part : second.parts) {
        if (!holds(first.parts, part)) both.parts.push_back(part);
      }
      both.branches.insert(both.branches.end(), second.branches.begin(), second.branches.end());
    }
  }
  return alternatives;
}

const json::value* SchemaReader::resolve(const json::value& reference) const {
  const json::string* text = reference.if_string();
  if (text != nullptr && text->starts_with('#')) policy_.spend(kCostOfComparison * text->size());
  return follow_reference(root_, reference);
}

std::vector<Shape> SchemaReader::merge_each(const Alternatives& alternatives, JsonTypes types) {
  // A key has no keys of its own, so this recurses only once.
  const KeyShapeReader read_keys = [this](const SchemaSet& schemas) {
    return this->shapes(schemas, {JsonTypes::kString});
  };
  std::vector<Shape> shapes;
  for (const Alternative& alternative : alternatives) {
    shapes.push_back(merge_schemas(alternative.parts, types, read_keys, policy_));
  }
  return shapes;
}

// `oneOf` is the same as `anyOf` where nothing written for one branch can fit another.
void SchemaReader::check_one_of(const Alternatives& alternatives,
                                const std::vector<Shape>& shapes) {
  std::map<const json::array*, ShapeSet> by_list;
  std::map<std::pair<const json::array*, size_t>, ShapeSet> by_branch;
  for (size_t i = 0; i < shapes.size(); ++i) {
    policy_.spend(kCostOfShapeSet * alternatives[i].branches.size());
    for (const auto& branch : alternatives[i].branches) {
      by_list[branch.first].set(i);
      by_branch[branch].set(i);
    }
  }
  if (by_list.empty()) return;
  const DiscriminatorIndex index(
      shapes, [this](const SchemaSet& each) -> const ListedValues& { return listed_values(each); });
  for (size_t i = 0; i < shapes.size(); ++i) {
    ShapeSet rivals;
    for (const auto& branch : alternatives[i].branches) {
      rivals |= by_list[branch.first] & ~by_branch[branch];
    }
    rivals &= ~index.excluded_by(shapes[i]);
    policy_.spend(shapes.size());
    for (size_t j = 0; j < shapes.size(); ++j) {
      if (rivals[j] && !excludes(shapes[i], shapes[j], kDiscriminatorDepth)) {
        policy_.cannot_enforce("oneOf", shapes[i].source);
      }
    }
  }
}

const ListedValues& SchemaReader::listed_values(const SchemaSet& schemas) {
  const auto [entry, is_new] = listed_.try_emplace(simplified(schemas));
  ListedValues& listed = entry->second;
  if (is_new) {
    const Alternatives alternatives = expand_all(entry->first);
    const auto lists_values = [](const Alternative& alternative) {
      return std::ranges::any_of(alternative.parts, [](const json::object* part) {
        return part->contains("const") || part->contains("enum");
      });
    };
    if (std::ranges::all_of(alternatives, lists_values))
      listed = listed_values_of(merge_each(alternatives));
  }
  policy_.spend(kCostOfShapeSet * (listed ? listed->size() + 1 : 1));
  return listed;
}

bool SchemaReader::excludes(const Shape& written, const Shape& other, int depth) {
  policy_.spend(kCostOfComparison * (written.values ? written.values->size() + 1 : 1) *
                (other.values ? other.values->size() + 1 : 1));
  if (written.values) {
    return std::ranges::none_of(*written.values,
                                [&](const json::value* value) { return other.may_admit(*value); });
  }
  const JsonTypes admitted = other.values ? other.written_types : other.types;
  const unsigned common = written.written_types.bits & admitted.bits;
  if (common != JsonTypes::kObject || depth == 0) return common == 0;
  return std::ranges::any_of(other.properties, [&](const Shape::Property& theirs) {
    return excludes_by_property(written, theirs, depth);
  });
}

bool SchemaReader::excludes_by_property(const Shape& written, const Shape::Property& theirs,
                                        int depth) {
  policy_.spend(kCostOfComparison * written.properties.size());
  const auto ours = std::ranges::find(written.properties, theirs.name, &Shape::Property::name);
  if (ours == written.properties.end()) {
    const SchemaSet& extras = written.extra_properties;
    return theirs.is_required && (written.max_extras == 0 || expand_all(extras).empty());
  }
  if (!ours->is_required && !theirs.is_required) return false;
  const std::vector<Shape> others = merge_each(expand_all(theirs.schemas));
  for (const Shape& shape : merge_each(expand_all(ours->schemas))) {
    const auto is_excluded = [&](const Shape& other) { return excludes(shape, other, depth - 1); };
    if (!std::all_of(others.begin(), others.end(), is_excluded)) return false;
  }
  return true;
}

}  // namespace ternd::grammar
