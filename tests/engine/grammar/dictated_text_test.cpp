#include <gtest/gtest.h>

#include "engine/gguf/file.h"
#include "tests/engine/grammar/compile_schema.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

constexpr char kPersonSchema[] = R"({
  "properties": {"first_name": {"type": "string"}, "age": {"type": "integer"},
                 "home": {"properties": {"city": {"type": "string"}, "zip": {"const": 7}},
                          "required": ["city", "zip"], "additionalProperties": false},
                 "role": {"enum": ["administrator", "guest"]}, "note": {}, "notes": {}},
  "required": ["first_name", "age", "home", "role"], "additionalProperties": false})";

// It also expects that the cursor takes the tokens, and is as it was once they are taken back.
std::string dictated_after(std::string_view written) {
  const auto constraint = compile_schema(kPersonSchema);
  const auto cursor = constraint->start();
  EXPECT_TRUE(feed_bytes(*cursor, written));
  const auto text_of = [&] {
    std::string text;
    for (const DictatedToken& each : cursor->dictated()) text += json_tokenizer().piece(each.token);
    return text;
  };
  const std::vector<Token> allowed = tokens_in(cursor->allowed(), json_tokenizer());
  std::string text = text_of();
  const std::vector<DictatedToken> tokens = cursor->dictated();
  const int count = std::min(kMaxDraftTokens, static_cast<int>(tokens.size()));
  for (int i = 0; i < count; ++i) EXPECT_TRUE(cursor->advance(tokens[i].token));
  cursor->rewind(count);
  EXPECT_EQ(text_of(), text);
  EXPECT_EQ(tokens_in(cursor->allowed(), json_tokenizer()), allowed);
  return text;
}

TEST(DictatedText, IsTheNextKeyAndEndsWhereThereIsAChoice) {
  EXPECT_EQ(dictated_after(R"({")"), R"(first_name": ")");
  EXPECT_EQ(dictated_after(R"({"first_name": "An)"), "");
  EXPECT_EQ(dictated_after(R"({"first_name":"Ann","age":4)"), "");
  const std::string most = R"({"first_name":"Ann","age":4,"home":{"city":"Rome","zip":7})";
  EXPECT_EQ(dictated_after(most), R"(,"role":")");
  EXPECT_EQ(dictated_after(most + R"(,"role":"a)"), R"(dministrator")");
  EXPECT_EQ(dictated_after(most + R"(,"role":"guest",)"), R"("note)");
  EXPECT_EQ(dictated_after(most + R"(,"role":"guest"})"), "");
}

TEST(DictatedText, HasTheWhiteSpaceThatTheReplyHasUsed) {
  const std::string start = "{\n  \"first_name\": \"a, \\\" {b:c\"";
  EXPECT_EQ(dictated_after(start), ",\n  \"age\": ");
  EXPECT_EQ(dictated_after(start + ",\n "), " \"age\": ");
  const std::string inner = start + ",\n  \"age\": 4,\n  \"home\": {\n    \"city\": \"Rome\"";
  EXPECT_EQ(dictated_after(inner), ",\n    \"zip\": 7");
  EXPECT_EQ(dictated_after(inner + ",\n    \"zip\": 7\n  }"), ",\n  \"role\": \"");
}

// A model writes the tokens that its tokenizer gives for the whole text.
TEST(DictatedText, HasTheTokensOfTheWholeReply) {
  const std::string reply =
      "{\n  \"first_name\": \"Ann\",\n  \"age\": 41,\n  \"home\": {\n    \"city\": \"Rome\",\n"
      "    \"zip\": 7\n  },\n  \"role\": \"administrator\"\n}";
  for (const std::string name : {"qwen2", "llama-spm"}) {
    const auto path = shared_data_path("tokenizers/ggml-vocab-" + name + ".gguf");
    if (!path) GTEST_SKIP() << "llama.cpp's vocabularies are not in ../shared/data/tokenizers";
    const Tokenizer tokenizer(gguf::File::open(*path).metadata());
    const auto constraint = compile_schema(
        kPersonSchema, SchemaMode::kStrict,
        std::make_shared<grammar::TokenIndex>(tokenizer, std::vector<std::string_view>(),
                                              std::vector<grammar::AutomatonPtr>()));
    const auto cursor = constraint->start();
    std::vector<Token> tokens = tokenizer.encode("0" + reply);
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(tokenizer.encode("0")));
    int steps = 0;
    for (size_t next = 0; next < tokens.size(); ++steps) {
      const std::vector<DictatedToken> dictated = cursor->dictated();
      for (size_t i = 0; i + 1 < dictated.size(); ++i) {
        ASSERT_EQ(dictated[i].token, tokens.at(next)) << name << " at token " << next;
        ASSERT_TRUE(cursor->advance(tokens[next++]));
      }
      ASSERT_TRUE(cursor->advance(tokens[next++]));
    }
    EXPECT_LT(steps, std::ssize(tokens) * 0.6) << name;
  }
}

}  // namespace
}  // namespace ternd::test
