#pragma once

#include <boost/json/array.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/grammar.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// It points into the request.
struct Tool {
  std::string_view name;
  const boost::json::value* parameters;
  bool is_strict;
};

// All that decides a reply's grammar.
struct ReplyPlan {
  // Throws an ApiError if the rules require a call that cannot be made.
  ReplyPlan(const ReplyRules& rules, const ReplyFormat& reply_format,
            const boost::json::array& declared);

  bool needs_grammar() const;

  // Equal for plans whose grammars are.
  std::string key() const;

  ReplyFormat format;
  std::vector<Tool> tools;  // that may be called
  bool requires_call;
  bool allows_several_calls;
  const boost::json::value* schema;  // of the answer, if one may be given
  bool is_schema_strict;
  std::string schema_field;
};

// Gives the root. Throws an ApiError for a strict schema that cannot be enforced, and for an
// answer's schema that cannot be compiled.
grammar::NodeId add_reply(const ReplyPlan& plan, grammar::Grammar& grammar);

}  // namespace ternd::constraints
