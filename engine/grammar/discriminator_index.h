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

// The only values that something can be, in a form in which equal values are equal; or nothing if
// they are not listed.
using Tags = std::optional<std::vector<std::string>>;

Tags tags_of(std::span<const Shape> shapes);

// Tells the usual unions' alternatives apart without comparing every pair: by their listed values,
// by those of a property, or by a required property that the others lack.
class TagIndex {
 public:
  using TagReader = std::function<const Tags&(const SchemaSet&)>;

  TagIndex(std::span<const Shape> shapes, TagReader read_tags);

  // Takes one of the shapes, and gives those that nothing written for it can fit. There may be
  // others.
  ShapeSet excluded_by(const Shape& written) const;

 private:
  struct Tagged {
    void add(size_t shape, const Tags& tags);
    ShapeSet without_any_of(const Tags& tags) const;

    ShapeSet shapes;
    std::map<std::string, ShapeSet> by_tag;
  };

  struct PropertyUse {
    Tagged values;
    ShapeSet requiring;
    ShapeSet known_by;  // shapes that require no rarer property
  };

  void note_rarest_property(size_t index, const Shape& shape);

  TagReader read_tags_;
  Tagged values_;
  std::map<std::string_view, PropertyUse> properties_;
  ShapeSet requiring_any_;
};

}  // namespace ternd::grammar
