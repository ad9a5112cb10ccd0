#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <span>
#include <string>

#include "engine/grammar/grammar.h"
#include "engine/grammar/tagged_syntax.h"

namespace ternd::grammar {

// These broad automata (see TokenIndex) read a string after its opening quote, through the closing
// one. Each character has weight 1. In a key, it has only the spelling of spell_json().
const AutomatonPtr& json_string_rest();
const AutomatonPtr& json_key_rest();

// Compact JSON, with each number in its shortest form.
std::string spell_json(const boost::json::value& value);

// What json_key_rest() reads for this key.
std::string json_key_text(std::string_view key);

struct Member {
  NodeId node;
  bool is_required;
};

struct Punctuation {
  NodeId before_first;
  NodeId between;
  NodeId closing;
};

// Matches the required members and any of the others, in order, then up to `max_extras` of `extra`.
NodeId add_members(Grammar& grammar, std::span<const Member> members, NodeId extra, int max_extras,
                   const Punctuation& punctuation);

// Adds JSON's constructs to a grammar. White space is bounded, and comes only where a formatter
// would put it.
class JsonSyntax {
 public:
  // With `tagged`, strings and keys are written in that syntax.
  explicit JsonSyntax(Grammar& grammar, const TaggedSyntax* tagged = nullptr);

  // How the content of a string, and of a key, is written.
  TextForm string_form() const { return tagged_ ? tagged_->string_form() : TextForm::json(); }
  TextForm key_form() const { return tagged_ ? TaggedSyntax::key_form() : TextForm::json(); }
  Bounds key_length() const { return {.min = tagged_ ? 1 : 0}; }

  // Gives nothing for a value that the syntax cannot hold.
  std::optional<std::string> spell(const boost::json::value& value) const;
  NodeId one_of(const std::vector<std::string>& spellings);
  NodeId literal(std::string_view spelling) {
    return tagged_ ? grammar_.tag(spelling) : grammar_.text(spelling);
  }

  NodeId string(Bounds length);
  NodeId quoted(NodeId content);
  NodeId array(std::span<const NodeId> first_items, NodeId later_items, Bounds count);
  NodeId distinct_array(std::vector<NodeId> items, Bounds count);

  // Members begin after their opening quote, so that it is read once for all that may come next.
  NodeId member(std::string_view key, NodeId value);
  NodeId other_member(std::span<const std::string_view> except_keys, NodeId value);
  NodeId member_with(NodeId key, NodeId value);
  NodeId object(std::span<const Member> members, NodeId extra, int max_extras);

 private:
  Grammar& grammar_;
  const TaggedSyntax* tagged_;
  NodeId space_;
  NodeId quote_;
  NodeId key_quote_;
  NodeId colon_;
  NodeId comma_;
  Punctuation of_objects_;
};

}  // namespace ternd::grammar
