#include "engine/grammar/discriminator_index.h"

#include <fmt/core.h>

#include "engine/grammar/json_syntax.h"

namespace ternd::grammar {
namespace {

// 1 equals 1.0, and what arrays and objects hold is not looked at.
std::string comparable_text(const boost::json::value& value) {
  if (value.is_structured()) return value.is_array() ? "[" : "{";
  return value.is_number() ? fmt::format("{}", value.to_number<double>() + 0.0) : spell_json(value);
}

bool is_written_by_properties(const Shape& shape) {
  return !shape.values && shape.written_types.has(JsonTypes::kObject);
}

}  // namespace

ListedValues listed_values_of(std::span<const Shape> shapes) {
  std::vector<std::string> listed;
  for (const Shape& shape : shapes) {
    if (!shape.values) return std::nullopt;
    for (const boost::json::value* value : *shape.values) listed.push_back(comparable_text(*value));
  }
  return listed;
}

void DiscriminatorIndex::ShapesByValue::add(size_t shape, const ListedValues& listed) {
  if (!listed) return;
  shapes.set(shape);
  for (const std::string& text : *listed) by_value[text].set(shape);
}

ShapeSet DiscriminatorIndex::ShapesByValue::without_any_of(const ListedValues& listed) const {
  if (!listed) return {};
  ShapeSet others = shapes;
  for (const std::string& text : *listed) others &= ~by_value.at(text);
  return others;
}

DiscriminatorIndex::DiscriminatorIndex(std::span<const Shape> shapes, ValueReader read_values)
    : read_values_(std::move(read_values)) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    values_.add(i, listed_values_of({&shapes[i], 1}));
    if (!is_written_by_properties(shapes[i])) continue;
    for (const Shape::Property& property : shapes[i].properties) {
      PropertyUse& use = properties_[property.name];
      use.values.add(i, read_values_(property.schemas));
      use.requiring.set(i, property.is_required);
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (is_written_by_properties(shapes[i])) note_rarest_property(i, shapes[i]);
  }
}

void DiscriminatorIndex::note_rarest_property(size_t index, const Shape& shape) {
  PropertyUse* rarest = nullptr;
  for (const Shape::Property& property : shape.properties) {
    PropertyUse& use = properties_.at(property.name);
    if (property.is_required && (!rarest || use.requiring.count() < rarest->requiring.count())) {
      rarest = &use;
    }
  }
  if (rarest == nullptr) return;
  rarest->known_by.set(index);
  requiring_any_.set(index);
}

ShapeSet DiscriminatorIndex::excluded_by(const Shape& written) const {
  if (written.values) return values_.without_any_of(listed_values_of({&written, 1}));
  if (written.written_types.bits != JsonTypes::kObject) return {};
  ShapeSet by_value;
  const ListedValues& extras = read_values_(written.extra_properties);
  const bool is_closed = written.max_extras == 0 || (extras && extras->empty());
  ShapeSet by_absence = is_closed ? requiring_any_ : ShapeSet();
  for (const Shape::Property& property : written.properties) {
    const PropertyUse& use = properties_.at(property.name);
    const ShapeSet differing = use.values.without_any_of(read_values_(property.schemas));
    by_value |= property.is_required ? differing : differing & use.requiring;
    by_absence &= ~use.known_by;
  }
  return by_value | by_absence;
}

}  // namespace ternd::grammar
