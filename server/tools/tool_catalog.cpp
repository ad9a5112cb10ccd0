#include "server/tools/tool_catalog.h"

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

// Visits a bounded number of schemas, since references may form a cycle.
class TypeFinder {
 public:
  explicit TypeFinder(const json::value& root) : root_(root) {}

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

 private:
  unsigned of_value(const json::value& schema) {
    if (--visits_left_ < 0) return JsonTypes::kAll;
    const auto of_part = [this](const json::value& part) { return of_value(part); };
    unsigned bits = any_of(schema, "type", types_named) & any_of(schema, "enum", JsonTypes::of) &
                    any_of(schema, "anyOf", of_part) & any_of(schema, "oneOf", of_part);
    if (const json::value* constant = keyword_of(schema, "const")) bits &= JsonTypes::of(*constant);
    if (const json::value* target = referent(schema)) bits &= of_value(*target);
    for (const json::value& part : one_or_many(keyword_of(schema, "allOf"))) {
      if (visits_left_ > 0) bits &= of_value(part);
    }
    const json::value* nullable = keyword_of(schema, "nullable");
    return nullable != nullptr && *nullable == true ? bits | JsonTypes::kNull : bits;
  }

  template <typename Types>
  unsigned any_of(const json::value& schema, std::string_view keyword, Types types_of) {
    unsigned bits = 0;
    for (const json::value& item : one_or_many(keyword_of(schema, keyword))) {
      bits |= types_of(item);
      if (bits == JsonTypes::kAll) break;
    }
    return bits == 0 ? JsonTypes::kAll : bits;
  }

  const json::value* referent(const json::value& schema) const {
    const json::value* reference = keyword_of(schema, "$ref");
    if (reference == nullptr || !reference->is_string()) return nullptr;
    const std::string_view pointer = reference->get_string();
    boost::system::error_code error;
    return pointer.starts_with('#') ? root_.find_pointer(pointer.substr(1), error) : nullptr;
  }

  const json::value& root_;
  int visits_left_ = 256;
};

}  // namespace

JsonTypes parameter_types(const json::value& parameters, std::string_view name) {
  return {TypeFinder(parameters).of_property(parameters, name)};
}

ToolCatalog::ToolCatalog(const json::array& tools) {
  for (const json::value& tool : tools) {
    const json::value& function = tool.at("function");
    const json::value* parameters = keyword_of(function, "parameters");
    schemas_.emplace(function.at("name").as_string(), parameters ? *parameters : json::value());
  }
}

}  // namespace ternd
