#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/grammar/json_types.h"
#include "engine/grammar/number_range.h"
#include "engine/grammar/schema_policy.h"

namespace ternd::grammar {

// Schemas that all apply to one value. With none, any value will do.
using SchemaSet = std::vector<const boost::json::value*>;

// One alternative of a schema, with all its references and conjunctions merged.
struct Shape {
  struct Property {
    std::string_view name;
    SchemaSet schemas;
    bool is_required = false;
  };

  // Unlisted properties whose values have the same schemas.
  struct KeyGroup {
    const Pattern* keys;
    SchemaSet schemas;
  };

  const boost::json::object* source = nullptr;  // one of the merged schemas, for messages

  JsonTypes types{JsonTypes::kAll};
  // The types that the model may write: those named, or else those that other keywords describe.
  JsonTypes written_types{JsonTypes::kAll};
  // The values of `enum` and `const` that the other keywords allow. They override the rest.
  std::optional<std::vector<const boost::json::value*>> values;

  Bounds length;
  const Pattern* pattern = nullptr;
  // The strings that are written, if a pattern or a format limits them. It obeys `length`.
  const Pattern* text = nullptr;

  NumberRange range;
  int64_t step = 1;  // divides an integer

  std::vector<SchemaSet> first_items;
  SchemaSet later_items;
  Bounds item_count;
  bool has_unique_items = false;

  std::vector<Property> properties;  // in the schema's order
  SchemaSet extra_properties;
  // If it is set, unlisted properties are written for these groups, and not for `extra_properties`.
  std::optional<std::vector<KeyGroup>> key_groups;
  int max_extras = 0;  // how many unlisted properties may be written

  // Whether a value might be valid: what arrays and objects hold is not looked at.
  bool may_admit(const boost::json::value& value) const;
};

// Gives the alternatives of schemas that apply to a key.
using KeyShapeReader = std::function<std::vector<Shape>(const SchemaSet&)>;

// Reads all keywords but `$ref`, `allOf`, `anyOf`, `oneOf` and a `not` that nothing passes, for
// values of these types.
Shape merge_schemas(const std::vector<const boost::json::object*>& parts, JsonTypes types,
                    const KeyShapeReader& read_keys, SchemaPolicy& policy);

}  // namespace ternd::grammar
