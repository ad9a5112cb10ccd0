#pragma once

#include <boost/json/parse_options.hpp>
#include <boost/json/value.hpp>
#include <boost/system/error_code.hpp>
#include <optional>
#include <string>
#include <string_view>

// Reads and writes JSON without changing its data. Boost's own functions round some decimals
// wrongly, turn long integers into floats, and write 21.5 as 2.15E1.
namespace ternd {

// Each decimal becomes the nearest double. A number that neither a 64-bit integer nor a double can
// hold is called wide. It is kept as a string that starts with a byte that UTF-8 never has.
boost::json::value parse_json(std::string_view text, boost::system::error_code& error,
                              const boost::json::parse_options& options);

// Returns nothing if `text` is not JSON, or is nested too deeply.
std::optional<boost::json::value> try_parse_json(std::string_view text, int max_depth);

// Returns the spelling of a wide number, and nothing for any other value.
std::optional<std::string_view> wide_number(const boost::json::value& value);

// Returns the double nearest to a number, wide or not, and nothing for any other value.
std::optional<double> nearest_double(const boost::json::value& value);

// Writes JSON with no spaces, and otherwise as Python's json.dumps does with ensure_ascii off.
std::string json_text(const boost::json::value& value);
std::string json_text(const boost::json::object& object);
std::string json_text(const boost::json::array& array);

// Appends `text` as it would stand inside a JSON string.
void append_json_escaped(std::string_view text, std::string& json);

// Spells a number as Python's repr() does.
std::string float_repr(double number);

}  // namespace ternd
