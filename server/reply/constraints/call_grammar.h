#pragma once

#include <string_view>
#include <vector>

#include "engine/grammar/grammar.h"
#include "server/reply/constraints/text_automata.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// Matches markup that has no slot for a name. Any part of it may be a control token.
grammar::NodeId add_markup(std::string_view markup, grammar::Grammar& grammar);

// Spells calls in a model's form. Whatever else ReplyParser would take for a call is either
// constrained too, or forbidden.
class CallGrammar {
 public:
  struct Callable {
    std::string_view name;
    grammar::NodeId arguments;
  };

  // Keeps references to `format` and `grammar`.
  CallGrammar(const ReplyFormat& format, std::vector<Callable> tools, bool allows_several,
              grammar::Grammar& grammar);

  grammar::NodeId only_calls();

  // Free text, until something opens a call.
  grammar::NodeId prose_and_calls();

 private:
  using NodeId = grammar::NodeId;

  NodeId markup(std::string_view text) { return add_markup(text, grammar_); }
  NodeId calls_after_marker(const CallForm& form, int most_calls);
  NodeId own_calls();
  NodeId python_call();
  NodeId untagged_object(NodeId after_call, NodeId other_text);
  NodeId if_several(NodeId more);

  const ReplyFormat& format_;
  const TextAutomata& text_;
  const CallForm& form_;
  std::vector<Callable> tools_;
  int most_calls_;
  grammar::Grammar& grammar_;
};

}  // namespace ternd::constraints
