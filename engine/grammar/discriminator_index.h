#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/matcher.h"
#include "engine/grammar/schema_shape.h"

namespace ternd::grammar {

using ShapeSet = std::bitset<Matcher::kMaxReadings>;  // by a shape's place among the alternatives

// The values that `enum` and `const` allow, spelled so that equal values have equal text. It is
// unset if the schemas do not list their values.
using ListedValues = std::optional<std::vector<std::string>>;

ListedValues listed_values_of(std::span<const Shape> shapes);

// Proves most alternatives of a `oneOf` distinct without comparing every pair: by their listed
// values, by those of a property, or by a required property that the others lack.
class DiscriminatorIndex {
 public:
  using ValueReader = std::function<const ListedValues&(const SchemaSet&)>;

  DiscriminatorIndex(std::span<const Shape> shapes, ValueReader read_values);

  // Returns shapes that no value written for `written` can fit. The set may be incomplete.
  ShapeSet excluded_by(const Shape& written) const;

 private:
  struct ShapesByValue {
    void add(size_t shape, const ListedValues& listed);
    ShapeSet without_any_of(const ListedValues& listed) const;

    ShapeSet shapes;
    std::map<std::string, ShapeSet> by_value;
  };

  struct PropertyUse {
    ShapesByValue values;
    ShapeSet requiring;
    ShapeSet known_by;  // the shapes whose rarest required property is this one
  };

  void note_rarest_property(size_t index, const Shape& shape);

  ValueReader read_values_;
  ShapesByValue values_;
  std::map<std::string_view, PropertyUse> properties_;
  ShapeSet requiring_any_;
};

}  // namespace ternd::grammar
