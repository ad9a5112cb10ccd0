#include <gmock/gmock.h>

#include <set>

#include "engine/gguf/file.h"
#include "engine/grammar/matcher.h"
#include "tests/engine/grammar/compile_schema.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

constexpr char kBoundedSchema[] = R"({
  "properties": {"a": {"minLength": 2, "maxLength": 5}, "n": {"minimum": -19, "maximum": 1.9},
                 "id": {"items": {"anyOf": [{"enum": ["e", 1]}, {"maxLength": 1}]}, "maxItems": 3}},
  "required": ["id"]})";

TEST(GrammarCursor, MasksAreExactlyTheTokensThatItTakes) {
  const std::pair<const char*, std::string_view> cases[] = {
      {kBoundedSchema, R"({"a": "é\nb\u0041e","n":-1.5, "id":[1,"e"]})"},
      {R"({"properties": {"a": {"const": 1}, "ab": false}, "additionalProperties": true})",
       R"({"abe":"b","id":[]})"}};
  for (const auto& [schema, text] : cases) expect_exact_masks(*compile_schema(schema), text);
}

TEST(GrammarCursor, MasksOfARealVocabularyAreExactToo) {
  const auto path = shared_data_path("tokenizers/ggml-vocab-llama-spm.gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's vocabularies are not in ../shared/data/tokenizers";
  const Tokenizer tokenizer(gguf::File::open(*path).metadata());
  const auto constraint = compile_schema(
      R"({"items": {"maxLength": 12}})", SchemaMode::kStrict,
      std::make_shared<grammar::TokenIndex>(tokenizer, std::vector<std::string_view>(),
                                            std::vector{grammar::json_string_rest()}));
  const auto cursor = constraint->start();
  for (const Token token : tokenizer.encode(R"(x["the weather",)")) {
    if (cursor->advance(token)) {
      ASSERT_TRUE(mask_matches_trials(*cursor, tokenizer)) << tokenizer.piece(token);
    }
  }
  EXPECT_FALSE(cursor->advance(*tokenizer.eos()));
}

TEST(GrammarCursor, RandomRepliesEndAndParse) {
  const auto constraint = compile_schema(kBoundedSchema);
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const std::string text =
        json_tokenizer().decode(random_reply(*constraint, json_tokenizer(), random));
    EXPECT_LE(boost::json::parse(text).at("id").as_array().size(), 3) << text;
  }
}

TEST(GrammarCursor, RewindingRestoresEveryMask) {
  const auto constraint = compile_schema(R"({"type": "array", "items": {"$ref": "#"}})");
  const auto cursor = constraint->start();
  const auto mask = [&] { return tokens_in(cursor->allowed(), json_tokenizer()); };
  ASSERT_TRUE(feed_bytes(*cursor, "["));
  for (int round = 0; round < 100; ++round) {  // long enough to collect garbage on the way
    ASSERT_TRUE(feed_bytes(*cursor, "[[], "));
    const std::vector<Token> before = mask();
    const int drafts = 1 + round % kMaxDraftTokens;
    ASSERT_TRUE(feed_bytes(*cursor, std::string(drafts, '[')));
    cursor->rewind(drafts);
    ASSERT_EQ(mask(), before);
  }
  ASSERT_TRUE(feed_bytes(*cursor, "[]" + std::string(100, ']')));
  EXPECT_FALSE(cursor->advance(*json_tokenizer().eos()));
  ASSERT_TRUE(feed_bytes(*cursor, "]"));
  EXPECT_EQ(mask(), json_tokenizer().end_tokens());
}

TEST(GrammarCursor, ControlTokensComeOnlyAtTheEnd) {
  const Tokenizer& tokenizer = json_tokenizer();
  const auto constraint = compile_schema(R"({"type": "string"})");
  const auto cursor = constraint->start();
  ASSERT_TRUE(feed_bytes(*cursor, "\"a"));
  for (const Token token : tokens_in(cursor->allowed(), tokenizer)) {
    EXPECT_FALSE(tokenizer.is_control(token));
  }
  EXPECT_FALSE(cursor->advance(tokenizer.size()));
  ASSERT_TRUE(feed_bytes(*cursor, "\""));
  for (int ignored = 0; ignored < 3; ++ignored) {
    EXPECT_EQ(tokens_in(cursor->allowed(), tokenizer), tokenizer.end_tokens());
    EXPECT_TRUE(cursor->advance(*tokenizer.eos()));
  }
}

TEST(GrammarCursor, EqualReadingsDoNotCrowdOutOthers) {
  std::string text = "[";
  for (int i = 0; i < 40; ++i) text += "1,";
  const auto constraint = compile_schema(
      R"({"anyOf": [{"items": {"anyOf": [{"type": "integer"}, {"type": "number"}]}},
                    {"items": {"enum": [1, null]}}]})");
  EXPECT_TRUE(accepts(*constraint, json_tokenizer(), text + "null]"));
}

// A mask comes from leave() and an advance from step(). The engine aborts if they disagree.
TEST(Matcher, LeavingALexemeDropsTheReadingsThatItsLastByteDoes) {
  constexpr int kWorkOfByte = 16 * grammar::Matcher::kMaxReadings;
  std::set<size_t> counts;
  for (int dead_ends = kWorkOfByte - 8; dead_ends <= kWorkOfByte; ++dead_ends) {
    grammar::Grammar rules;
    std::vector<grammar::NodeId> alternatives(dead_ends, rules.never());
    alternatives.front() = rules.text("b");
    alternatives.back() = rules.text("c");
    const grammar::NodeId root = rules.sequence({rules.text("a"), rules.any_of(alternatives)});
    grammar::Matcher matcher(rules);
    const grammar::Reading first = matcher[matcher.start(root)].front();
    const size_t stepped = matcher[matcher.step(matcher.hold(first), 'a')].size();
    EXPECT_EQ(matcher[matcher.leave(first)].size(), stepped) << dead_ends;
    counts.insert(stepped);
  }
  EXPECT_THAT(counts, testing::ElementsAre(1, 2));
}

// Every bracket doubles the ways to read the text.
TEST(GrammarCursor, AnAmbiguousGrammarStaysBoundedAndCanFinish) {
  const auto constraint = compile_schema(R"({"anyOf": [{"items": {"$ref": "#"}, "maxItems": 1},
                                                       {"items": {"$ref": "#"}, "maxItems": 2}]})");
  const auto cursor = constraint->start();
  ASSERT_TRUE(feed_bytes(*cursor, std::string(40, '[')));
  for (const Token token : tokens_in(cursor->allowed(), json_tokenizer())) {
    ASSERT_TRUE(cursor->advance(token));
    cursor->rewind(1);
  }
  EXPECT_TRUE(feed_bytes(*cursor, std::string(40, ']')));
  EXPECT_TRUE(cursor->advance(*json_tokenizer().eos()));
}

}  // namespace
}  // namespace ternd::test
