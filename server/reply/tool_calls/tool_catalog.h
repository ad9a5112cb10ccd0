#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/grammar/json_types.h"

namespace ternd {

// The type of any value, wide numbers included.
JsonTypes::Bit json_type_of(const boost::json::value& value);

// The types that a tool's schema allows for one parameter, through `$ref`, `anyOf`, `enum` and
// their kin. None if the schema does not describe that parameter.
JsonTypes parameter_types(const boost::json::value& parameters, std::string_view name);

// An object's key, or nothing for any item of an array.
using PathStep = std::optional<std::string>;

// The types that the schema allows for a value within the arguments. All of them if it does not
// say, and none if there can be no such value.
JsonTypes types_at(const boost::json::value& parameters, std::span<const PathStep> path);

// Whether the schema's types, listed values and numeric limits let that parameter have this value.
// What an array or an object holds is not looked at.
bool parameter_allows(const boost::json::value& parameters, std::string_view name,
                      const boost::json::value& value);

// Whether an `enum` or a `const` of that parameter has this string.
bool parameter_lists(const boost::json::value& parameters, std::string_view name,
                     std::string_view text);

// The tools of one request, by name.
class ToolCatalog {
 public:
  ToolCatalog() = default;

  // `tools` are in OpenAI's form. If it `accepts_others`, a tool that is not among them may be
  // called too, so that the agent can tell the model of its mistake.
  explicit ToolCatalog(const boost::json::array& tools, bool accepts_others = false);

  bool offers(std::string_view name) const { return schemas_.contains(name); }
  bool accepts_name(std::string_view name) const;
  bool has_strict_tool() const { return has_strict_tool_; }

  // The schema of a tool's parameters, or JSON's null if it has none.
  const boost::json::value& schema(std::string_view name) const;

 private:
  boost::json::object schemas_;
  bool accepts_others_ = false;
  bool has_strict_tool_ = false;
};

}  // namespace ternd
