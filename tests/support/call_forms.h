#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "server/reply/call_form.h"

// One form of call of each kind, for tests that have no template. "\x01" is the name's slot, "\x03"
// an id's and "\x04" an index's.
namespace ternd::test {

inline CallFormPtr make_form(CallSpelling spelling) {
  return std::make_shared<const CallForm>(std::move(spelling));
}

inline CallFormPtr bare_json_form() {
  return make_form(
      {.head = "{\"name\": \"\x01\", \"parameters\": ", .tail = "}", .allows_several = false});
}

inline CallFormPtr json_list_form(const char* opening = "[CALLS][") {
  return make_form({.opening = opening,
                    .head = "{\"name\": \"\x01\", \"arguments\": ",
                    .tail = ", \"id\": \"\x03\"}",
                    .separator = ", ",
                    .closing = "]"});
}

inline CallFormPtr name_first_form() { return make_form({.head = "[CALLS]\x01[ID]\x03[ARGS]"}); }

inline CallFormPtr odd_quote_form() {
  return make_form({.head = "<call>\x01:\x04<sep>", .tail = "</call>", .quote = "<q>"});
}

// Its markup is not ASCII, and says which values are strings.
inline CallFormPtr typed_parameter_form() {
  return make_form({.opening = "<｜calls>\n",
                    .head = "<｜use name=\"\x01\">\n",
                    .tail = "</｜use>",
                    .separator = "\n",
                    .closing = "\n</｜calls>",
                    .parameters = ParameterSpelling{"<｜arg name=\"", "\" text=\"yes\">",
                                                    "\" text=\"no\">", "</｜arg>", "\n"}});
}

inline const std::vector<CallFormPtr>& all_call_forms() {
  static const std::vector<CallFormPtr> forms = {
      tagged_json_form(),  parameter_form(),  bare_json_form(), json_list_form(),
      json_list_form("["), name_first_form(), odd_quote_form(), typed_parameter_form()};
  return forms;
}

}  // namespace ternd::test
