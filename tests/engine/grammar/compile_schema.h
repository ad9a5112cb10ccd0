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

using Texts = std::vector<std::string>;

inline void expect_texts(const Constraint& constraint, const Texts& allowed, const Texts& refused) {
  for (const auto& text : allowed) EXPECT_TRUE(accepts(constraint, json_tokenizer(), text)) << text;
  for (const auto& text : refused)
    EXPECT_FALSE(accepts(constraint, json_tokenizer(), text)) << text;
}

inline void expect_language(std::string_view schema, const Texts& allowed, const Texts& refused,
                            SchemaMode mode = SchemaMode::kStrict) {
  SCOPED_TRACE(schema);
  expect_texts(*compile_schema(schema, mode), allowed, refused);
}

// Compares the mask with the tokens that the cursor takes, before each byte of the text.
inline void expect_exact_masks(const Constraint& constraint, std::string_view text) {
  const auto cursor = constraint.start();
  for (size_t i = 0; i <= text.size(); ++i) {
    ASSERT_TRUE(mask_matches_trials(*cursor, json_tokenizer())) << text.substr(0, i);
    ASSERT_TRUE(feed_bytes(*cursor, text.substr(i, 1))) << text.substr(0, i);
  }
}

}  // namespace ternd::test
