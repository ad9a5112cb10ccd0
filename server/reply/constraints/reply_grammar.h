#pragma once

#include <boost/json/array.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/grammar.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// One tool, as views into the request.
struct Tool {
  std::string_view name;
  const boost::json::value* parameters;
  bool is_strict;
  const TextGrammar* input = nullptr;  // what its one parameter must match, if anything
};

// All that decides a reply's grammar.
struct ReplyPlan {
  // Throws an ApiError if the rules require a call that cannot be made.
  ReplyPlan(const ReplyRules& rules, const ReplyFormat& reply_format,
            const boost::json::array& declared);

  bool limits_answer() const { return schema != nullptr || text_grammar != nullptr; }
  bool needs_grammar() const;
  bool answer_may_pass_for_call() const;
  ReplyPlan with_only_calls() const;

  // Two plans with the same key have the same grammar.
  std::string key() const;

  ReplyFormat format;
  std::vector<Tool> tools;  // the tools that may be called
  bool requires_call;
  bool allows_several_calls;
  // The answer's schema; null if it has none, or a call is required.
  const boost::json::value* schema;
  const TextGrammar* text_grammar;  // in place of a schema
  std::string_view continued;       // the start of the answer, if that is limited
  bool is_schema_strict;
  std::string schema_field;
};

// Returns the root node. Throws an ApiError for a strict schema that cannot be enforced, and for an
// answer's schema or any grammar that cannot be compiled.
grammar::NodeId add_reply(const ReplyPlan& plan, grammar::Grammar& grammar);

}  // namespace ternd::constraints
