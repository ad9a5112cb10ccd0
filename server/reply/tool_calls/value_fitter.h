#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/reply/tool_calls/tool_catalog.h"

// Models misspell values: 5 as "5", a list as the string of its JSON, a postcode as a number. These
// respell a value if its schema rules out its type, and allows the other reading.
namespace ternd {

// Turns Python's True, False and None into JSON's, and leaves any other text.
std::string_view without_python_constant(std::string_view text);

// Reads text that is known not to be a string. Returns nothing if it cannot be made JSON.
std::optional<std::string> mended_json(std::string_view text, int json_depth);

// Passes on the JSON of a call's arguments as it arrives. A value at any depth that starts as a
// type that its schema rules out waits for its end, and is then fitted.
class ArgumentFitter {
 public:
  // Keeps a reference to `schema`, which describes the tool's parameters.
  ArgumentFitter(const boost::json::value& schema, int json_depth)
      : schema_(&schema), json_depth_(json_depth) {}

  std::string push(std::string_view json);

 private:
  enum class Place { kKey, kBeforeValue, kPassedValue, kHeldValue };

  void advance(char byte, std::string& out);  // for a byte outside strings
  void pass_punctuation(char byte);

  const boost::json::value* schema_;
  int json_depth_;
  Place place_ = Place::kPassedValue;
  std::vector<PathStep> path_;  // a step for each open bracket, other than those that are held
  std::string key_;             // as it is written
  JsonTypes types_;
  std::string held_;
  int held_depth_ = 0;
  bool in_string_ = false;
  bool follows_backslash_ = false;
};

}  // namespace ternd
