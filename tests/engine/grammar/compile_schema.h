#pragma once

#include <boost/json/parse.hpp>

#include "engine/grammar/grammar_constraint.h"
#include "engine/grammar/schema_compiler.h"
#include "tests/support/constraint_walk.h"

namespace ternd::test {

using SchemaMode = grammar::SchemaPolicy::Mode;

inline const std::shared_ptr<const grammar::TokenIndex>& json_index() {
  static const auto index = std::make_shared<const grammar::TokenIndex>(
      jumbled_tokenizer(), std::vector<std::string_view>(),
      std::vector{grammar::json_string_rest(), grammar::json_key_rest()});
  return index;
}

inline const Tokenizer& json_tokenizer() { return json_index()->tokenizer(); }

inline std::shared_ptr<const Constraint> compile_schema(
    std::string_view text, SchemaMode mode = SchemaMode::kStrict,
    const std::shared_ptr<const grammar::TokenIndex>& index = json_index()) {
  const boost::json::value schema = boost::json::parse(text);
  grammar::Grammar grammar;
  grammar::SchemaPolicy policy(mode);
  grammar::SchemaCompiler compiler(schema, policy, grammar);
  const grammar::NodeId root = compiler.finish(compiler.value({&schema}));
  return make_constraint(std::move(grammar), root, index);
}

}  // namespace ternd::test
