#pragma once

#include <boost/json/value.hpp>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "server/reply/lookahead.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd {

// Turns one call's <parameter=KEY> blocks, up to its </function>, into a JSON object. Strings are
// passed on as they arrive. Any other value waits for its end, since it becomes a string after all
// if it does not parse.
class ParameterReader {
 public:
  // Keeps a reference to `schema`, which describes the tool's parameters.
  ParameterReader(const boost::json::value& schema, int json_depth)
      : schema_(&schema), json_depth_(json_depth) {}

  // Appends to `json`, and returns how much of `text` it took: 0 if it needs more, or is done.
  size_t read(std::string_view text, Rest rest, std::string& json);

  bool done() const { return done_; }

 private:
  enum class Verdict { kUndecided, kContent, kEndOfValue };

  struct Value {
    std::string key;
    JsonTypes types;
    bool is_streaming = false;  // it is known to be a string, and its opening quote is sent
    std::string held;
    bool is_quoted = false;  // whether `held`, read as JSON, ends inside a string
    bool follows_backslash = false;
    int nested = 0;       // <parameter=KEY> lines inside it that are still open
    size_t searched = 0;  // how far the text after an ambiguous </parameter> has been searched
  };

  size_t read_between_values(std::string_view text, Rest rest, std::string& json);
  size_t read_value(std::string_view text, Rest rest, std::string& json);
  size_t read_possible_tag(std::string_view text, Rest rest, std::string& json);
  Verdict judge_closing_tag(Lookahead in, std::string_view text, Rest rest);
  Verdict judge_by_later_tags(std::string_view later, Rest rest);
  void add_content(std::string_view content, std::string& json);
  bool is_inside_json_string() const;
  bool reads_as_json() const;
  void start_string(std::string& json);
  void end_value(std::string& json);

  const boost::json::value* schema_;
  int json_depth_;
  std::set<std::string, std::less<>> keys_;
  std::optional<Value> value_;
  bool done_ = false;
};

}  // namespace ternd
