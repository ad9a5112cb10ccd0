#include "engine/grammar/schema_shape.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/grammar/json_syntax.h"
#include "engine/grammar/key_rules.h"
#include "engine/grammar/string_formats.h"

namespace ternd::grammar {
namespace {

namespace json = boost::json;
using enum JsonTypes::Bit;
using Parts = std::vector<const json::object*>;

constexpr size_t kCostOfEntry = 64;

struct TypedName {
  std::string_view name;
  unsigned types;
};

// Each keyword has the types that it applies to. A keyword in neither table is only an annotation.
constexpr TypedName kEnforcedKeywords[] = {
    {"minLength", kString},        {"maxLength", kString},
    {"format", kString},           {"pattern", kString},
    {"minimum", kNumber},          {"maximum", kNumber},
    {"exclusiveMinimum", kNumber}, {"exclusiveMaximum", kNumber},
    {"multipleOf", kNumber},       {"items", kArray},
    {"prefixItems", kArray},       {"minItems", kArray},
    {"maxItems", kArray},          {"uniqueItems", kArray},
    {"properties", kObject},       {"patternProperties", kObject},
    {"propertyNames", kObject},    {"additionalProperties", kObject},
    {"required", kObject},         {"minProperties", kObject},
    {"maxProperties", kObject},
};
constexpr TypedName kUnenforcedKeywords[] = {
    {"contains", kArray},
    {"unevaluatedItems", kArray},
    {"unevaluatedProperties", kObject},
    {"dependencies", kObject},
    {"dependentRequired", kObject},
    {"dependentSchemas", kObject},
    {"not", kAll},
    {"if", kAll},
    {"$dynamicRef", kAll},
    {"$recursiveRef", kAll},
};

unsigned types_in(std::span<const TypedName> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &TypedName::name);
  return found == table.end() ? 0 : found->types;
}

long double number_of(const json::value& value) {
  if (value.is_int64()) return value.get_int64();
  return value.is_uint64() ? static_cast<long double>(value.get_uint64()) : value.get_double();
}

bool is_true(const json::object& schema, std::string_view keyword) {
  const json::value* value = schema.if_contains(keyword);
  return value != nullptr && *value == true;
}

class ShapeMerger {
 public:
  ShapeMerger(const Parts& parts, const KeyShapeReader& read_keys, SchemaPolicy& policy)
      : parts_(parts), read_keys_(read_keys), policy_(policy) {}

  Shape merge(JsonTypes types) && {
    shape_.source = parts_.empty() ? nullptr : parts_.front();
    shape_.types = types;
    read_types();
    if (shape_.types.has(kString)) read_strings();
    if (shape_.types.has(kNumber)) read_numbers();
    if (shape_.types.has(kArray)) read_arrays();
    if (shape_.types.has(kObject)) read_objects();
    read_values();
    refuse_other_keywords();
    return std::move(shape_);
  }

 private:
  using Test = bool (json::value::*)() const noexcept;

  void cannot_enforce(std::string_view keyword, std::string_view reason = "") const {
    policy_.cannot_enforce(keyword, shape_.source, reason);
  }

  // Returns null for a keyword that is absent or null. One that fails `test` cannot be enforced.
  const json::value* find(const json::object& part, std::string_view keyword, Test test = nullptr) {
    const json::value* value = part.if_contains(keyword);
    if (value == nullptr || value->is_null()) return nullptr;
    if (test == nullptr || (value->*test)()) return value;
    cannot_enforce(keyword);
    return nullptr;
  }

  SchemaSet find_all(std::string_view keyword, Test test = nullptr) {
    SchemaSet values;
    for (const json::object* part : parts_) {
      if (const json::value* value = find(*part, keyword, test)) values.push_back(value);
    }
    return values;
  }

  Bounds read_bounds(std::string_view least, std::string_view most) {
    const auto count = [](long double value) {
      return static_cast<int32_t>(std::clamp<long double>(value, -1, Bounds::kNone));
    };
    Bounds bounds;
    for (const json::value* value : find_all(least, &json::value::is_number)) {
      bounds.min = std::max(bounds.min, count(std::ceil(number_of(*value))));
    }
    for (const json::value* value : find_all(most, &json::value::is_number)) {
      bounds.max = std::min(bounds.max, count(std::floor(number_of(*value))));
    }
    return bounds;
  }

  void read_types() {
    unsigned described = 0;
    for (const json::object* part : parts_) {
      policy_.spend(kCostOfEntry * (part->size() + 8));
      for (const auto& entry : *part) described |= types_in(kEnforcedKeywords, entry.key());
      const json::value* names = find(*part, "type");
      if (names == nullptr) continue;
      unsigned named = is_true(*part, "nullable") ? kNull : 0U;
      for (const json::value& name : one_or_many(names)) named |= read_type(name);
      shape_.types.bits &= named;
    }
    const bool infers = shape_.types.bits == kAll && described != 0;
    shape_.written_types.bits = infers ? described : shape_.types.bits;
  }

  unsigned read_type(const json::value& name) {
    policy_.spend(kCostOfEntry);
    const unsigned types = JsonTypes::named(name).bits;
    if (types == 0) cannot_enforce("type");
    return types == 0 ? unsigned{kAll} : types;
  }

  void read_strings() {
    shape_.length = read_bounds("minLength", "maxLength");
    PatternLibrary& library = policy_.patterns();
    for (const json::value* source : find_all("pattern", &json::value::is_string)) {
      policy_.spend(kCostOfEntry + source->get_string().size());
      try_patterns("pattern", [&] {
        const Pattern* pattern = library.both(shape_.pattern, library.regex(source->get_string()));
        const Pattern* text = library.with_length(pattern, shape_.length);
        if (text->is_empty() && !policy_.is_strict()) return;
        shape_.pattern = pattern;
        shape_.text = text;
      });
    }
    for (const json::value* name : find_all("format", &json::value::is_string)) {
      const Pattern* format = find_string_format(name->get_string());
      if (format == nullptr) continue;
      try_patterns("format", [&] {
        const Pattern* text = library.with_length(library.both(shape_.text, format), shape_.length);
        if (!text->is_empty()) {
          shape_.text = text;
        } else if (shape_.pattern == nullptr) {  // zod's pattern may say what it means by a format
          fail("no such string fits the other keywords");
        }
      });
    }
  }

  template <typename Work>
  void try_patterns(std::string_view keyword, const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      policy_.spend(kCostOfRefusal);
      cannot_enforce(keyword, error.what());
    }
  }

  void read_numbers() {
    for (const json::object* part : parts_) {
      for (const NumberLimit limit : read_limits(*part, "minimum", "exclusiveMinimum")) {
        shape_.range.raise_low(limit);
      }
      for (const NumberLimit limit : read_limits(*part, "maximum", "exclusiveMaximum")) {
        shape_.range.lower_high(limit);
      }
    }
    for (const json::value* step : find_all("multipleOf", &json::value::is_number)) {
      read_step(number_of(*step));
    }
  }

  void read_step(long double step) {
    constexpr long double kMaxStep = 1e18L;
    const double inverse = 1 / static_cast<double>(step);
    if (step > 0 && !shape_.types.has(kFraction) && inverse == std::floor(inverse)) return;
    if (step < 1 || step > kMaxStep || step != std::floor(step)) {
      return cannot_enforce("multipleOf", "it is not a positive integer");
    }
    const auto whole = static_cast<int64_t>(step);
    const int64_t factor = shape_.step / std::gcd(shape_.step, whole);
    if (factor * step > kMaxStep || !is_usable_step(factor * whole)) {
      return cannot_enforce("multipleOf", "it is too large");
    }
    shape_.step = factor * whole;
    shape_.types.bits &= ~kFraction;
    shape_.written_types.bits &= ~kFraction;
  }

  // In draft 4 and OpenAPI 3.0, the second keyword is a flag on the first.
  std::vector<NumberLimit> read_limits(const json::object& part, std::string_view inclusive,
                                       std::string_view exclusive) {
    std::vector<NumberLimit> limits;
    if (const json::value* value = find(part, inclusive, &json::value::is_number)) {
      limits.push_back({number_of(*value), is_true(part, exclusive)});
    }
    const json::value* value = find(part, exclusive);
    if (value != nullptr && !value->is_bool() && find(part, exclusive, &json::value::is_number)) {
      limits.push_back({number_of(*value), true});
    }
    // A literal may have overflowed to infinity.
    for (NumberLimit& limit : limits) limit.value = std::clamp(limit.value, -1e300L, 1e300L);
    return limits;
  }

  void read_arrays() {
    shape_.item_count = read_bounds("minItems", "maxItems");
    for (const json::object* part : parts_) {
      const json::value* first = find(*part, "prefixItems", &json::value::is_array);
      const json::value* later = find(*part, "items");
      if (later != nullptr && later->is_array()) {  // a tuple, before draft 2020-12
        first = std::exchange(later, find(*part, "additionalItems"));
      }
      const auto listed = one_or_many(first);
      const size_t count = std::max(listed.size(), shape_.first_items.size());
      policy_.spend(kCostOfEntry * count * parts_.size());
      shape_.first_items.resize(count, shape_.later_items);
      for (size_t i = 0; i < count; ++i) {
        const json::value* schema = i < listed.size() ? &listed[i] : later;
        if (schema != nullptr) shape_.first_items[i].push_back(schema);
      }
      if (later != nullptr) shape_.later_items.push_back(later);
      const json::value* is_unique = find(*part, "uniqueItems", &json::value::is_bool);
      if (is_unique != nullptr && is_unique->get_bool() && shape_.item_count.max > 1) {
        shape_.has_unique_items = true;
      }
    }
  }

  void read_objects() {
    for (const json::value* listed : find_all("properties", &json::value::is_object)) {
      for (const auto& entry : listed->get_object()) property(entry.key());
    }
    const bool lists_some = !shape_.properties.empty();
    for (const json::value* names : find_all("required", &json::value::is_array)) {
      policy_.spend(kCostOfEntry * names->get_array().size());
      for (const json::value& name : names->get_array()) {
        if (name.is_string()) {
          property(name.get_string()).is_required = true;
        } else {
          cannot_enforce("required");
        }
      }
    }
    const SchemaSet names = find_all("propertyNames");
    const KeyRules keys(parts_, names.empty() ? std::nullopt : std::optional(read_keys_(names)),
                        policy_);
    const Bounds count = read_bounds("minProperties", "maxProperties");
    const bool is_open = (!lists_some || keys.describes_others()) && !list_names(keys, count.max);
    for (Shape::Property& entry : shape_.properties) entry.schemas = keys.schemas_of(entry.name);
    shape_.extra_properties = keys.schemas_of_others();
    if (is_open && keys.tells_others_apart()) shape_.key_groups = keys.groups(shape_.properties);
    limit_property_count(count, is_open ? Bounds::kNone : 0);
  }

  // Keys that are all known become listed properties, so that none can come twice.
  bool list_names(const KeyRules& keys, int32_t max_count) {
    const auto names = keys.listed_names();
    if (!names || std::ssize(*names) + std::ssize(shape_.properties) > max_count) return false;
    for (const std::string_view name : *names) property(name);
    return true;
  }

  Shape::Property& property(std::string_view name) {
    policy_.spend(kCostOfEntry * (parts_.size() + name.size()));
    const auto [place, is_new] = places_.try_emplace(name, shape_.properties.size());
    if (is_new) shape_.properties.push_back({.name = name});
    return shape_.properties[place->second];
  }

  // Extra keys may repeat, so only the required ones are sure to count.
  void limit_property_count(Bounds count, int max_extras) {
    const auto& properties = shape_.properties;
    if (count.min > std::ranges::count_if(properties, &Shape::Property::is_required)) {
      cannot_enforce("minProperties");
    }
    const int room = count.max - static_cast<int>(properties.size());
    if (room < 0) cannot_enforce("maxProperties");
    shape_.max_extras = std::clamp(room, 0, max_extras);
  }

  void read_values() {
    for (const json::object* part : parts_) {
      if (const json::value* value = part->if_contains("const")) keep_values({value, 1});
      if (const json::value* list = find(*part, "enum", &json::value::is_array)) {
        keep_values(one_or_many(list));
      }
    }
    if (!shape_.values) return;
    shape_.written_types.bits = 0;
    for (const json::value* value : *shape_.values) {
      shape_.written_types.bits |= JsonTypes::of(*value);
    }
    const bool describes_items =
        !shape_.first_items.empty() || !shape_.later_items.empty() || shape_.has_unique_items;
    const bool describes_members = !shape_.properties.empty() || !shape_.extra_properties.empty() ||
                                   shape_.key_groups || shape_.max_extras != Bounds::kNone;
    if ((shape_.written_types.has(kArray) && describes_items) ||
        (shape_.written_types.has(kObject) && describes_members)) {
      cannot_enforce(find_all("enum").empty() ? "const" : "enum");
    }
  }

  void keep_values(std::span<const json::value> listed) {
    std::unordered_set<std::string> earlier;
    if (shape_.values) {
      for (const json::value* value : *shape_.values) earlier.insert(spell_json(*value));
    }
    const bool is_first = !std::exchange(shape_.values, std::nullopt);
    SchemaSet kept;
    for (const json::value& value : listed) {
      const std::string text = spell_json(value);
      policy_.spend(kCostOfEntry * text.size());
      if (shape_.may_admit(value) && (is_first || earlier.contains(text))) kept.push_back(&value);
    }
    shape_.values = std::move(kept);
  }

  void refuse_other_keywords() {
    for (const json::object* part : parts_) {
      for (const auto& [keyword, value] : *part) {
        const bool applies =
            (types_in(kUnenforcedKeywords, keyword) & shape_.written_types.bits) != 0;
        const bool always_holds = value.is_null() || (keyword == "not" && value == false);
        if (applies && !always_holds) cannot_enforce(keyword);
      }
    }
  }

  const Parts& parts_;
  const KeyShapeReader& read_keys_;
  SchemaPolicy& policy_;
  Shape shape_;
  std::unordered_map<std::string_view, size_t> places_;  // in shape_.properties
};

}  // namespace

bool Shape::may_admit(const json::value& value) const {
  if (!types.has(JsonTypes::of(value))) return false;
  if (values) {
    return std::any_of(values->begin(), values->end(), [&](const json::value* listed) {
      if (listed->is_number() && value.is_number()) return number_of(*listed) == number_of(value);
      return listed->is_structured() ? listed->kind() == value.kind() : *listed == value;
    });
  }
  if (value.is_number()) {
    const long double number = number_of(value);
    return range.holds(number) && (step == 1 || std::fmod(number, step) == 0);
  }
  if (value.is_array()) return item_count.hold(std::ssize(value.get_array()));
  if (!value.is_string()) return true;
  return length.hold(static_cast<int64_t>(utf8_length(value.get_string()))) &&
         (pattern == nullptr || pattern->matches(value.get_string()));
}

Shape merge_schemas(const Parts& parts, JsonTypes types, const KeyShapeReader& read_keys,
                    SchemaPolicy& policy) {
  return ShapeMerger(parts, read_keys, policy).merge(types);
}

}  // namespace ternd::grammar
