#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/text_form.h"

namespace ternd::grammar {

// A relative of JSON, in which Gemma 4 writes arguments: {city:<|"|>Oslo<|"|>,days:2}. A string
// lies between two tags, with no escapes. A key is bare, unless it has marks in it.
struct TaggedSyntax {
  explicit TaggedSyntax(std::string_view tag);

  TextForm string_form() const { return {.forbidden = {quote}}; }
  static TextForm key_form();

  // These give nothing if some text holds the quote.
  std::optional<std::string> spell(const boost::json::value& value) const;
  std::optional<std::string> spell_key(std::string_view key) const;

  // Matches a string after its opening quote, through the closing one.
  NodeId add_string_rest(Bounds length, Grammar& grammar) const;

  std::string quote;
  // These are broad; see TokenIndex.
  AutomatonPtr string_rest;        // through the closing quote
  AutomatonPtr plain_string_rest;  // through that quote's first byte, which the string then lacks
  AutomatonPtr bare_key;           // through the colon
};

}  // namespace ternd::grammar
