#pragma once

#include <boost/json/value.hpp>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "server/reply/call_form.h"
#include "server/reply/lookahead.h"
#include "server/reply/tool_calls/tool_catalog.h"

namespace ternd {

struct ParameterKey {
  std::string_view name;
  std::optional<bool> is_string;  // if the form says
  bool is_attribute = false;      // it is spelt <parameter name="KEY">, unlike in its form
};

// Takes all that precedes a parameter's value, in a form that has parameters.
std::optional<ParameterKey> take_parameter_key(Lookahead& in, const CallForm& form,
                                               bool is_lenient);

// Turns one call's parameters, such as <parameter=KEY> blocks, into a JSON object. Strings are
// passed on as they arrive. Any other value waits for its end, since it becomes a string after all
// if it does not parse.
class ParameterReader {
 public:
  // Keeps references to `form`, and to `schema`, which describes the tool's parameters. Unless it
  // `is_lenient`, it reads only what a grammar lets a model write.
  ParameterReader(const CallForm& form, const boost::json::value& schema, int json_depth,
                  bool is_lenient);

  // Appends to `json`, and returns how much of `text` it took: 0 if it needs more, or is done.
  size_t read(std::string_view text, Rest rest, std::string& json);

  bool done() const { return done_; }

 private:
  enum class Verdict { kUndecided, kContent, kEndOfValue };

  struct Value {
    std::string key;
    JsonTypes types;
    bool has_attribute_key = false;
    bool is_streaming = false;  // it is known to be a string, and its opening quote is sent
    std::string held;
    bool is_quoted = false;  // whether `held`, read as JSON, ends inside a string
    bool follows_backslash = false;
    int nested = 0;                // keys inside it whose values are still open
    bool has_its_closing = false;  // it is known, or taken, not to lack its closing tag
    size_t searched = 0;           // how far the text after an ambiguous tag has been searched
    int spare_closings = 0;        // the closing tags in that text, less the keys that count
  };

  size_t read_between_values(std::string_view text, Rest rest, std::string& json);
  size_t read_value(std::string_view text, Rest rest, std::string& json);
  size_t read_possible_tag(std::string_view text, Rest rest, std::string& json);
  std::optional<ParameterKey> take_later_key(Lookahead& in, bool follows_closing_line) const;
  Verdict judge_closing_tag(Lookahead in, std::string_view text, Rest rest);
  Verdict judge_inner_key(std::string_view key, std::string_view later, Rest rest);
  Verdict judge_by_later_tags(std::string_view later, Rest rest, bool follows_key);
  bool is_awaited(std::string_view key) const;
  void add_content(std::string_view content, std::string& json);
  bool is_inside_json_string() const;
  std::optional<std::string> as_json() const;
  void start_member(std::string& json);
  void start_string(std::string& json);
  void end_value(std::string& json);

  const CallForm* form_;
  const boost::json::value* schema_;
  int json_depth_;
  bool is_lenient_;
  std::string tag_starts_;  // the bytes at which a value might end
  std::set<std::string, std::less<>> keys_;
  std::optional<Value> value_;
  bool has_members_ = false;
  bool done_ = false;
};

}  // namespace ternd
