#include "server/reply/constraints/wide_numbers.h"

#include "engine/base/error.h"
#include "engine/base/json.h"

namespace ternd::constraints {
namespace {

void narrow_numbers(boost::json::value& value, bool is_listed) {
  if (boost::json::object* members = value.if_object()) {
    for (auto& member : *members) {
      narrow_numbers(member.value(),
                     is_listed || member.key() == "enum" || member.key() == "const");
    }
  } else if (boost::json::array* items = value.if_array()) {
    for (boost::json::value& item : *items) narrow_numbers(item, is_listed);
  } else if (wide_number(value)) {
    if (is_listed) fail("it lists a number that does not fit in 64 bits");
    value = *nearest_double(value);
  }
}

}  // namespace

boost::json::value without_wide_numbers(boost::json::value schema) {
  narrow_numbers(schema, false);
  return schema;
}

}  // namespace ternd::constraints
