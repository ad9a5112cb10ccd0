#pragma once

#include <boost/json/value.hpp>
#include <string_view>

#include "engine/grammar/json_types.h"

namespace ternd {

// The types that a tool's schema allows for one parameter, through `$ref`, `anyOf`, `enum` and
// their kin. None if the schema does not describe that parameter.
JsonTypes parameter_types(const boost::json::value& parameters, std::string_view name);

// The tools of one request, by name.
class ToolCatalog {
 public:
  ToolCatalog() = default;

  // `tools` are in OpenAI's form.
  explicit ToolCatalog(const boost::json::array& tools);

  // The schema of a tool's parameters, or null if there is no such tool.
  const boost::json::value* find(std::string_view name) const { return schemas_.if_contains(name); }

 private:
  boost::json::object schemas_;
};

}  // namespace ternd
