#include "server/reply/tool_calls/tool_catalog.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "engine/base/json.h"

namespace ternd {
namespace {

namespace json = boost::json;

const json::value* keyword_of(const json::value& schema, std::string_view keyword) {
  return schema.is_object() ? schema.get_object().if_contains(keyword) : nullptr;
}

unsigned types_named(const json::value& name) {
  const unsigned bits = JsonTypes::named(name).bits;
  return bits == 0 ? JsonTypes::kAll : bits;
}

bool are_equal(const json::value& a, const json::value& b) {
  return a.is_number() && b.is_number() ? nearest_double(a) == nearest_double(b) : a == b;
}

bool is_within_limits(const json::value& schema, double number) {
  const auto limit = [&](std::string_view keyword, double fallback) {
    const json::value* given = keyword_of(schema, keyword);
    return given != nullptr ? nearest_double(*given).value_or(fallback) : fallback;
  };
  return number >= limit("minimum", -INFINITY) && number > limit("exclusiveMinimum", -INFINITY) &&
         number <= limit("maximum", INFINITY) && number < limit("exclusiveMaximum", INFINITY);
}

// Null if the schema has none for that step, or has one only for some places or some patterns.
const json::value* schema_of_step(const json::value& schema, const PathStep& key) {
  if (!key) return keyword_of(schema, "prefixItems") ? nullptr : keyword_of(schema, "items");
  const json::value* properties = keyword_of(schema, "properties");
  const json::value* own = properties != nullptr ? keyword_of(*properties, *key) : nullptr;
  if (own != nullptr || keyword_of(schema, "patternProperties") != nullptr) return own;
  return keyword_of(schema, "additionalProperties");
}

// Finds the types that a schema allows. Given a `candidate`, it reports that value's type only
// where the value itself is allowed. It visits a bounded number of schemas, since references may
// form a cycle.
class TypeFinder {
 public:
  explicit TypeFinder(const json::value& root, const json::value* candidate = nullptr)
      : root_(root), candidate_(candidate) {}

  bool saw_candidate_listed() const { return saw_candidate_listed_; }

  unsigned of_property(const json::value& schema, std::string_view name) {
    if (--visits_left_ < 0) return 0;
    const json::value* properties = keyword_of(schema, "properties");
    if (const json::value* own = properties ? keyword_of(*properties, name) : nullptr) {
      return of_value(*own);
    }
    unsigned bits = 0;
    if (const json::value* target = referent(schema)) bits = of_property(*target, name);
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      for (const json::value& part : one_or_many(keyword_of(schema, keyword))) {
        if (visits_left_ > 0) bits |= of_property(part, name);
      }
    }
    const json::value* others = keyword_of(schema, "additionalProperties");
    return bits == 0 && others != nullptr && *others != false ? of_value(*others) : bits;
  }

  // Unlike of_property(), this gives all types where any branch leaves the value undescribed.
  unsigned at_path(const json::value& schema, std::span<const PathStep> path) {
    if (path.empty()) return of_value(schema);
    if (--visits_left_ < 0) return JsonTypes::kAll;
    const unsigned holder = path[0] ? JsonTypes::kObject : JsonTypes::kArray;
    const json::value* inner = schema_of_step(schema, path[0]);
    if ((any_of(schema, "type", types_named) & holder) == 0 || (inner && *inner == false)) return 0;
    const auto in_part = [&](const json::value& part) { return at_path(part, path); };
    unsigned bits = inner != nullptr ? at_path(*inner, path.subspan(1)) : JsonTypes::kAll;
    bits &= any_of(schema, "anyOf", in_part) & any_of(schema, "oneOf", in_part);
    if (const json::value* target = referent(schema)) bits &= in_part(*target);
    for (const json::value& part : one_or_many(keyword_of(schema, "allOf"))) {
      if (visits_left_ > 0) bits &= in_part(part);
    }
    return bits;
  }

 private:
  unsigned of_value(const json::value& schema) {
    if (--visits_left_ < 0) return JsonTypes::kAll;
    const auto of_part = [this](const json::value& part) { return of_value(part); };
    unsigned bits = any_of(schema, "type", types_named) & any_of(schema, "enum", json_type_of) &
                    any_of(schema, "anyOf", of_part) & any_of(schema, "oneOf", of_part);
    if (const json::value* constant = keyword_of(schema, "const")) bits &= json_type_of(*constant);
    if (candidate_ != nullptr && excludes_candidate(schema)) bits &= ~json_type_of(*candidate_);
    if (const json::value* target = referent(schema)) bits &= of_value(*target);
    for (const json::value& part : one_or_many(keyword_of(schema, "allOf"))) {
      if (visits_left_ > 0) bits &= of_value(part);
    }
    const json::value* nullable = keyword_of(schema, "nullable");
    return nullable != nullptr && *nullable == true ? bits | JsonTypes::kNull : bits;
  }

  bool excludes_candidate(const json::value& schema) {
    const auto is_candidate = [this](const json::value& item) {
      return are_equal(item, *candidate_);
    };
    const json::value* constant = keyword_of(schema, "const");
    const auto listed =
        constant != nullptr ? std::span(constant, 1) : one_or_many(keyword_of(schema, "enum"));
    const bool is_listed = std::ranges::any_of(listed, is_candidate);
    saw_candidate_listed_ = saw_candidate_listed_ || is_listed;
    const std::optional<double> number = nearest_double(*candidate_);
    return (!listed.empty() && !is_listed) || (number && !is_within_limits(schema, *number));
  }

  template <typename Types>
  unsigned any_of(const json::value& schema, std::string_view keyword, Types types_of) {
    unsigned bits = 0;
    for (const json::value& item : one_or_many(keyword_of(schema, keyword))) {
      bits |= types_of(item);
      if (bits == JsonTypes::kAll) break;
    }
    const bool is_given = candidate_ != nullptr && keyword_of(schema, keyword) != nullptr;
    return bits == 0 && !is_given ? JsonTypes::kAll : bits;
  }

  const json::value* referent(const json::value& schema) const {
    const json::value* reference = keyword_of(schema, "$ref");
    return reference != nullptr ? follow_reference(root_, *reference) : nullptr;
  }

  const json::value& root_;
  const json::value* candidate_;
  bool saw_candidate_listed_ = false;
  int visits_left_ = 256;
};

}  // namespace

JsonTypes::Bit json_type_of(const json::value& value) {
  return JsonTypes::of(wide_number(value) ? json::value(*nearest_double(value)) : value);
}

JsonTypes parameter_types(const json::value& parameters, std::string_view name) {
  return {TypeFinder(parameters).of_property(parameters, name)};
}

JsonTypes types_at(const json::value& parameters, std::span<const PathStep> path) {
  return {TypeFinder(parameters).at_path(parameters, path)};
}

bool parameter_allows(const json::value& parameters, std::string_view name,
                      const json::value& value) {
  return (TypeFinder(parameters, &value).of_property(parameters, name) & json_type_of(value)) != 0;
}

bool parameter_lists(const json::value& parameters, std::string_view name, std::string_view text) {
  const json::value string = json::string(text);
  TypeFinder finder(parameters, &string);
  finder.of_property(parameters, name);
  return finder.saw_candidate_listed();
}

ToolCatalog::ToolCatalog(const json::array& tools, bool accepts_others)
    : accepts_others_(accepts_others) {
  for (const json::value& tool : tools) {
    const json::value& function = tool.at("function");
    const json::value* parameters = keyword_of(function, "parameters");
    schemas_.emplace(function.at("name").as_string(), parameters ? *parameters : json::value());
    const json::value* strict = keyword_of(function, "strict");
    has_strict_tool_ |= strict != nullptr && *strict == true;
  }
}

bool ToolCatalog::accepts_name(std::string_view name) const {
  const auto is_of_name = [](char byte) {
    return std::isalnum(static_cast<unsigned char>(byte)) != 0 ||
           std::string_view("_-.:/").find(byte) != std::string_view::npos;
  };
  return offers(name) ||
         (accepts_others_ && !name.empty() && std::ranges::all_of(name, is_of_name));
}

const json::value& ToolCatalog::schema(std::string_view name) const {
  static const json::value none;
  const json::value* found = schemas_.if_contains(name);
  return found != nullptr ? *found : none;
}

}  // namespace ternd
