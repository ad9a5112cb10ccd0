#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/grammar/json_types.h"
#include "engine/grammar/number_range.h"
#include "engine/grammar/string_formats.h"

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

  JsonTypes types{JsonTypes::kAll};
  // The types that the model may write: those named, or else those that other keywords describe.
  JsonTypes written_types{JsonTypes::kAll};
  // The values of `enum` and `const` that the other keywords allow. They override the rest.
  std::optional<std::vector<const boost::json::value*>> values;

  Bounds length;
  const StringFormat* format = nullptr;
  NumberRange range;

  std::vector<SchemaSet> first_items;
  SchemaSet later_items;
  Bounds item_count;

  std::vector<Property> properties;  // in the schema's order
  SchemaSet extra_properties;
  int max_extras = 0;  // how many unlisted properties may be written

  // Whether a value might be valid: what arrays and objects hold is not looked at.
  bool may_admit(const boost::json::value& value) const;
};

// Bounds the time and the memory that schemas take, and decides on keywords that cannot be
// enforced.
class SchemaPolicy {
 public:
  // kStrict refuses such a keyword and kLoose ignores it. kLooseAnswer refuses only a `$ref` or a
  // `type`, without which any JSON would do.
  enum class Mode { kLoose, kLooseAnswer, kStrict };

  explicit SchemaPolicy(Mode mode) : mode_(mode) {}

  bool is_strict() const { return mode_ == Mode::kStrict; }

  // Throws an Error if the mode says so. Otherwise the caller goes on without the keyword.
  void cannot_enforce(std::string_view keyword) const;

  // Throws an Error once too much is spent. A unit is a byte of memory or a nanosecond or so.
  void spend(size_t units);

 private:
  Mode mode_;
  size_t spent_ = 0;
};

// Reads all keywords but `$ref`, `allOf`, `anyOf` and `oneOf`.
Shape merge_schemas(const std::vector<const boost::json::object*>& parts, SchemaPolicy& policy);

}  // namespace ternd::grammar
