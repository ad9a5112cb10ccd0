#include "engine/tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/tokenizer/split_rules.h"
#include "engine/tokenizer/vocabulary.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using tokenizer::TokenType;
using Strings = std::vector<std::string>;

class VocabularyBuilder {
 public:
  VocabularyBuilder& add(const Strings& spellings, TokenType type = TokenType::kNormal) {
    for (const std::string& spelling : spellings) {
      scores_.push_back(-static_cast<float>(spellings_.size()));
      spellings_.push_back(spelling);
      types_.push_back(static_cast<int32_t>(type));
    }
    return *this;
  }

  gguf::Metadata build(const std::string& model) const {
    gguf::Metadata metadata;
    metadata.set("tokenizer.ggml.model", model);
    metadata.set("tokenizer.ggml.tokens", spellings_);
    metadata.set("tokenizer.ggml.token_type", types_);
    metadata.set("tokenizer.ggml.scores", scores_);
    return metadata;
  }

 private:
  Strings spellings_;
  std::vector<int32_t> types_;
  std::vector<float> scores_;
};

gguf::Metadata with(gguf::Metadata metadata, const std::string& key, const gguf::Value& value) {
  metadata.set("tokenizer.ggml." + key, value);
  return metadata;
}

// "Ġ" is a space, "Ċ" a newline and "ÿ" the byte 0xff.
gguf::Metadata byte_level(std::string_view pre = "gpt-2") {
  gguf::Metadata metadata =
      VocabularyBuilder()
          .add({"<s>", "<|im_end|>", "<s>a>"}, TokenType::kControl)
          .add({"<b>", "c<", "<|eot_id|>"}, TokenType::kUserDefined)
          .add({"[PAD]"}, TokenType::kUnused)
          .add({"a", "b", "c", "s", "A", "1", "<", ">", "Ġ", "Ċ", "ÿ", "</s>"})
          .add({"bc", "ab", "aa", "Ġa", "ĠĠ", "11", "<s", "cab"})
          .build("gpt2");
  metadata.set("tokenizer.ggml.pre", std::string(pre));
  metadata.set("tokenizer.ggml.bos_token_id", 0U);
  metadata.set("tokenizer.ggml.merges",
               Strings{"b c", "a b", "a a", "Ġ a", "Ġ Ġ", "1 1", "< s", "<s >", "x y"});
  return metadata;
}

gguf::Metadata sentence_piece() {
  VocabularyBuilder builder;
  builder.add({"<unk>"}, TokenType::kUnknown).add({"<s>", "</s>"}, TokenType::kControl);
  for (int byte = 1; byte < 256; ++byte) {
    builder.add({fmt::format("<0x{:02X}>", byte)}, TokenType::kByte);
  }
  return builder.add({"bc", "ab", "aa", "▁a", "▁▁", "<s", "a", "b", "c", "▁", "é"}).build("llama");
}

Strings pieces(const gguf::Metadata& metadata, std::string_view text,
               const EncodeOptions& options = {}) {
  const Tokenizer tokenizer(metadata);
  Strings result;
  for (const Token token : tokenizer.encode(text, options)) {
    result.emplace_back(tokenizer.piece(token));
  }
  return result;
}

gguf::Metadata gemma4() {
  gguf::Metadata metadata =
      VocabularyBuilder()
          .add({"<eos>", "<bos>", "<turn|>"}, TokenType::kControl)
          .add({"<|tool_response>", "<|\"|>", "<start_of_image>"}, TokenType::kUserDefined)
          .add({"<0xC3>", "<0xA9>"}, TokenType::kByte)
          .add({"a", "b", "c", "▁", "\n", "ab", "bc", "▁a", "a\n", "\n\n", "\n\n\n", "</s>"})
          .build("gemma4");
  metadata.set("tokenizer.ggml.bos_token_id", 1U);
  metadata.set("tokenizer.ggml.add_bos_token", false);
  metadata.set("tokenizer.ggml.merges", Strings{"a \n", "b c", "▁ a", "a b", "\n \n"});
  return metadata;
}

TEST(Gemma4Tokenizer, MergesCharactersByRankAndKeepsLineBreaksApart) {
  EXPECT_THAT(pieces(gemma4(), "abc abé"), ElementsAre("a", "bc", " a", "b", "\xc3", "\xa9"));
  EXPECT_THAT(pieces(gemma4(), "a\n\n\nb\n\n\n\n"),
              ElementsAre("a", "\n\n\n", "b", "\n\n", "\n\n"));
}

TEST(Gemma4Tokenizer, HasOneBosAndMarkupThatTextCannotWrite) {
  for (const char* text : {"a", "<bos>a"}) {
    EXPECT_THAT(pieces(gemma4(), text, {.add_special = true}), ElementsAre("<bos>", "a"));
  }
  const Tokenizer tokenizer(gemma4());
  EXPECT_THAT(tokenizer.end_tokens(), ElementsAre(0, 2, 3));
  EXPECT_THAT(tokenizer.encode("<|\"|><start_of_image>"), ElementsAre(4, 5));
  EXPECT_THAT(tokenizer.encode("<|\"|><start_of_image>", {.parse_special = false}),
              testing::Each(testing::Gt(5)));
}

TEST(ByteLevelTokenizer, AMessagesEndEndsTheReplyUnlessThereAreChannels) {
  const auto ends = [](const Strings& controls) {
    const gguf::Metadata metadata =
        VocabularyBuilder().add(controls, TokenType::kControl).build("gpt2");
    return Tokenizer(with(with(metadata, "pre", std::string("gpt-4o")), "merges", Strings{}))
        .end_tokens();
  };
  EXPECT_THAT(ends({"<|end|>", "<|start|>"}), ElementsAre(0));
  EXPECT_THAT(ends({"<|end|>", "<|start|>", "<|return|>", "<|call|>"}), ElementsAre(2, 3));
}

TEST(ByteLevelTokenizer, MergesByRankThenFromTheLeft) {
  EXPECT_THAT(pieces(byte_level(), "abc"), ElementsAre("a", "bc"));
  EXPECT_THAT(pieces(byte_level(), "aaa"), ElementsAre("aa", "a"));
  EXPECT_THAT(pieces(byte_level(), "b   a\n"), ElementsAre("b", "  ", " a", "\n"));
  EXPECT_THAT(pieces(byte_level(), ""), ElementsAre());
}

TEST(ByteLevelTokenizer, FollowsItsPreTokenizer) {
  EXPECT_THAT(pieces(byte_level("gpt-2"), "1111"), ElementsAre("11", "11"));
  EXPECT_THAT(pieces(byte_level("llama3"), "1111"), ElementsAre("11", "1", "1"));
  EXPECT_THAT(pieces(byte_level("smollm"), "11"), ElementsAre("1", "1"));
  EXPECT_THAT(pieces(byte_level("qwen2"), "cab"), ElementsAre("c", "ab"));
  EXPECT_THAT(pieces(byte_level("llama-bpe"), "cab"), ElementsAre("cab"));
}

TEST(ByteLevelTokenizer, WithoutAPreTokenizerOnlyQwensArchitecturesSettleIt) {
  const auto unnamed = [](const std::string& architecture) {
    gguf::Metadata metadata =
        with(VocabularyBuilder().add({"1", "11"}).build("gpt2"), "merges", Strings{"1 1"});
    metadata.set("general.architecture", architecture);
    return metadata;
  };
  for (const char* architecture : {"qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"}) {
    EXPECT_THAT(pieces(unnamed(architecture), "11"), ElementsAre("1", "1"));
  }
  EXPECT_THAT([&] { return Tokenizer(unnamed("llama")); },
              FailsWith("tokenizer.ggml.pre is missing"));
}

TEST(ByteLevelTokenizer, OnlyQwensComposesAndNeverAcrossASpecialToken) {
  const std::string text = "e\u0301<s>\u0338";
  const gguf::Metadata bytes =
      VocabularyBuilder()
          .add({"<s>"}, TokenType::kControl)
          .add({"e", "<", "s", ">", "Ì", "ģ", "¸", "Ã", "©", "â", "ī", "¯"})
          .build("gpt2");
  const gguf::Metadata unmerged = with(bytes, "merges", Strings());
  const Tokenizer qwen(with(unmerged, "pre", std::string("qwen2")));
  EXPECT_EQ(qwen.decode(qwen.encode(text)), "\u00e9<s>\u0338");
  EXPECT_EQ(qwen.decode(qwen.encode(text, {.parse_special = false})), "\u00e9<s\u226f");
  const Tokenizer gpt2(with(unmerged, "pre", std::string("gpt-2")));
  EXPECT_EQ(gpt2.decode(gpt2.encode(text)), text);
}

TEST(ByteLevelTokenizer, KeepsInvalidBytesAndDropsThoseWithoutAToken) {
  EXPECT_THAT(pieces(byte_level(), "a\xff\xffs"), ElementsAre("a", "\xff", "\xff", "s"));
  EXPECT_THAT(pieces(byte_level(), "azb"), ElementsAre("ab"));
}

TEST(SentencePieceTokenizer, MergesByScoreAfterASpace) {
  EXPECT_THAT(pieces(sentence_piece(), "abc"), ElementsAre(" a", "bc"));
  EXPECT_THAT(pieces(sentence_piece(), "c▁aaa"), ElementsAre(" ", "c", " ", "aa", "a"));
  EXPECT_THAT(pieces(sentence_piece(), "a</s>a"), ElementsAre(" a", "</s>", " a"));
  EXPECT_THAT(pieces(with(sentence_piece(), "add_space_prefix", false), "a"), ElementsAre("a"));
}

TEST(SentencePieceTokenizer, FallsBackToBytesThenToTheUnknownToken) {
  EXPECT_THAT(pieces(sentence_piece(), std::string("éü\0", 5)),
              ElementsAre(" ", "é", "\xc3", "\xbc", "<unk>"));
}

gguf::Metadata word_piece() {
  const gguf::Metadata metadata =
      VocabularyBuilder()
          .add({"[UNK]", "[CLS]", "[SEP]"}, TokenType::kControl)
          .add({"▁a", "▁ab", "▁e", "▁é", "▁$", "▁中", "a", "b", "bc", "c", "中"})
          .build("bert");
  return with(with(with(metadata, "unknown_token_id", 0U), "cls_token_id", 1U),
              "seperator_token_id", 2U);
}

gguf::Metadata unigram() {
  gguf::Metadata metadata = VocabularyBuilder()
                                .add({"<s>", "</s>", "<unk>"}, TokenType::kControl)
                                .add({"▁", "▁a", "▁ab", "bc", "a", "b", "c"})
                                .build("t5");
  metadata.set("tokenizer.ggml.scores", std::vector<float>{0, 0, 0, -1, -2, -3, -2, -5, -5, -5});
  metadata.set("tokenizer.ggml.add_bos_token", true);
  return with(with(with(metadata, "bos_token_id", 0U), "eos_token_id", 1U), "unknown_token_id", 2U);
}

// A table that replaces "x" with "bc".
std::vector<uint8_t> character_map() {
  std::vector<uint32_t> units(256);
  units['x'] = 1 << 10 | 256 | 'x';
  units['x' ^ 1] = 0x80000000;
  units.insert(units.begin(), 1024);
  const auto* bytes = reinterpret_cast<const uint8_t*>(units.data());
  std::vector<uint8_t> table(bytes, bytes + 4 * units.size());
  for (const char byte : {'b', 'c', '\0'}) table.push_back(byte);
  return table;
}

TEST(WordPieceTokenizer, TakesTheLongestPiecesOrNone) {
  EXPECT_THAT(pieces(word_piece(), "abc\ta$abx"), ElementsAre(" ab", "c", " a", " $", "[UNK]"));
  EXPECT_EQ(pieces(word_piece(), std::string(100, 'a')).size(), 100);
  EXPECT_THAT(pieces(word_piece(), std::string(101, 'a')), ElementsAre("[UNK]"));
}

TEST(WordPieceTokenizer, NormalisesAsItsKeysSay) {
  EXPECT_THAT(pieces(word_piece(),
                     "É A\u200b\xff"
                     "B中"),
              ElementsAre(" e", " ab", " 中"));
  EXPECT_THAT(pieces(with(word_piece(), "normalizer.strip_accents", false), "É"),
              ElementsAre(" é"));
  EXPECT_THAT(pieces(with(word_piece(), "normalizer.lowercase", false), "A é"),
              ElementsAre("[UNK]", " é"));
  EXPECT_THAT(pieces(with(word_piece(), "normalizer.handle_chinese_chars", false), "a中"),
              ElementsAre(" a", "中"));
  const gguf::Metadata cased = VocabularyBuilder().add({"?", "▁a", "▁A"}).build("bert");
  EXPECT_THAT(pieces(with(cased, "unknown_token_id", 0U), "A"), ElementsAre(" A"));
}

TEST(UnigramTokenizer, TakesTheBestSumAndJoinsUnknowns) {
  EXPECT_THAT(pieces(unigram(), "abc ab"), ElementsAre(" a", "bc", " ab"));
  EXPECT_THAT(pieces(unigram(), "aé\xffz z"), ElementsAre(" a", "<unk>", " ", "<unk>"));
}

TEST(UnigramTokenizer, DropsSpacesAsItsKeysSay) {
  EXPECT_THAT(pieces(unigram(), " a  a "), ElementsAre(" a", " ", " a", " "));
  const gguf::Metadata joining = with(unigram(), "remove_extra_whitespaces", true);
  EXPECT_THAT(pieces(joining, "  a \n a "), ElementsAre(" a", " a"));
  EXPECT_THAT(pieces(with(joining, "remove_trailing_whitespace", false), "  a  a  "),
              ElementsAre(" a", " a", " "));
}

TEST(UnigramTokenizer, AppliesItsCharacterMapAndSurvivesADamagedOne) {
  const auto mapped = [](const std::vector<uint8_t>& table) {
    return pieces(with(unigram(), "precompiled_charsmap", table), "ax");
  };
  std::vector<uint8_t> table = character_map();
  EXPECT_THAT(mapped(table), ElementsAre(" a", "bc"));
  table.resize(table.size() - 3);
  EXPECT_THAT(mapped(table), ElementsAre(" a", "<unk>"));
  std::fill(table.begin() + 4, table.end(), 0xff);
  EXPECT_THAT(mapped(table), ElementsAre(" a", "<unk>"));
  for (const size_t size : {1000, 2}) {
    table.resize(size);
    EXPECT_THAT([&] { mapped(table); }, FailsWith("precompiled_charsmap is damaged"));
  }
}

TEST(SpecialTokens, FrameATextAndAPair) {
  const Token first[] = {3};
  const Token second[] = {4, 5};
  const Tokenizer bert(word_piece());
  EXPECT_THAT(bert.frame(first), ElementsAre(1, 3, 2));
  EXPECT_THAT(bert.frame_pair(first, second).tokens, ElementsAre(1, 3, 2, 4, 5, 2));
  EXPECT_EQ(bert.frame_pair(first, second).type_0_tokens, 3);
  const Tokenizer roberta(unigram());
  EXPECT_THAT(roberta.frame_pair(first, second).tokens, ElementsAre(0, 3, 1, 1, 4, 5, 1));
  EXPECT_EQ(roberta.frame_pair(first, second).type_0_tokens, 7);
}

TEST(SpecialTokens, TheLongerOfTwoThatOverlapWins) {
  EXPECT_THAT(pieces(byte_level(), "<s>a><s>a"), ElementsAre("<s>a>", "<s>", "a"));
  EXPECT_THAT(pieces(byte_level(), "c<b>c<"), ElementsAre("c", "<b>", "c<"));
}

TEST(SpecialTokens, OnlyUserDefinedOnesAreFoundInPlainText) {
  const EncodeOptions plain{.parse_special = false};
  EXPECT_THAT(pieces(byte_level("qwen2"), "<s><b>", plain), ElementsAre("<s", ">", "<b>"));
  EXPECT_THAT(pieces(sentence_piece(), "<s>", plain), ElementsAre(" ", "<s", ">"));
}

TEST(SpecialTokens, ControlTextThatTouchesALiteralRangeStaysText) {
  const auto encode = [](std::string_view text, const std::vector<ByteRange>& literal) {
    return pieces(byte_level(), text, {.literal = literal});
  };
  EXPECT_THAT(encode("<s><s><s>", {{3, 6}}), ElementsAre("<s>", "<", "s", ">", "<s>"));
  EXPECT_THAT(encode("<s><s>", {{0, 1}, {5, 6}}), ElementsAre("<", "s", ">", "<", "s", ">"));
  EXPECT_THAT(encode("<s>a>", {{3, 5}}), ElementsAre("<s>", "a", ">"));
  EXPECT_THAT(encode("<s>", {{1, 1}}), ElementsAre("<s>"));
}

TEST(SpecialTokens, BosAndEosAreAddedAsTheModelAsks) {
  const auto encode = [](const gguf::Metadata& metadata) {
    return pieces(metadata, "a", {.add_special = true});
  };
  EXPECT_THAT(encode(byte_level()), ElementsAre("a"));
  EXPECT_THAT(encode(byte_level("llama-bpe")), ElementsAre("<s>", "a"));
  EXPECT_THAT(encode(with(byte_level("llama-bpe"), "add_bos_token", false)), ElementsAre("a"));
  EXPECT_THAT(encode(with(sentence_piece(), "add_eos_token", true)),
              ElementsAre("<s>", " a", "</s>"));
}

TEST(SpecialTokens, EndTokensComeFromIdsAndSpellings) {
  const Tokenizer by_spelling(byte_level());
  EXPECT_THAT(by_spelling.end_tokens(), ElementsAre(1, 5));
  EXPECT_TRUE(by_spelling.is_control(5));
  const gguf::Metadata with_ids =
      with(with(with(byte_level(), "eos_token_id", 1U), "eom_token_id", 2U), "eos_token_ids",
           std::vector<int32_t>{3});
  EXPECT_THAT(Tokenizer(with_ids).end_tokens(), ElementsAre(1, 2, 3, 5));
}

TEST(Tokenizer, PaddingHasNoTextAndUnknownIdsAreRefused) {
  const Tokenizer tokenizer(byte_level());
  EXPECT_EQ(tokenizer.piece(6), "");
  EXPECT_THAT([&] { tokenizer.piece(-1); }, FailsWith("outside the vocabulary"));
  EXPECT_THAT([&] { tokenizer.piece(tokenizer.size()); }, FailsWith("outside the vocabulary"));
}

TEST(Tokenizer, NamesTheFaultInAVocabulary) {
  const auto expect_refused = [](const gguf::Metadata& metadata, const std::string& message) {
    EXPECT_THAT([&] { return Tokenizer(metadata); }, FailsWith(message));
  };
  const size_t size = Tokenizer(sentence_piece()).size();
  expect_refused({}, "has no tokenizer");
  expect_refused(with(byte_level(), "model", std::string("rwkv")), "'rwkv' is not supported");
  expect_refused(byte_level("viking"), "pre-tokenizer 'viking' is not supported");
  expect_refused(with(byte_level(), "tokens", Strings{}), "tokens is missing or empty");
  expect_refused(with(byte_level(), "tokens", 1), "must be an array of strings");
  expect_refused(with(byte_level(), "token_type", std::vector{1}), "token_type has 1 entries");
  expect_refused(with(byte_level(), "merges", Strings{"ab"}), "'ab', which is not two tokens");
  expect_refused(with(byte_level(), "eos_token_id", 1000U), "eos_token_id is 1000");
  expect_refused(with(VocabularyBuilder().add({"a"}).build("gpt2"), "pre", std::string("gpt-2")),
                 "merges is missing");
  expect_refused(VocabularyBuilder().add({"<0xZ0>"}, TokenType::kByte).build("llama"), "<0xZ0>");
  expect_refused(with(sentence_piece(), "token_type", std::vector(size, 7)), "unknown type 7");
  expect_refused(with(sentence_piece(), "scores", std::vector{1.0F}), "scores has 1 entries");
  expect_refused(with(sentence_piece(), "scores", std::vector(size, NAN)), "not a number");
  expect_refused(with(byte_level(), "model", std::string("bert")), "unknown_token_id is missing");
  expect_refused(with(unigram(), "precompiled_charsmap", 1), "must be an array of bytes");
  expect_refused(
      with(VocabularyBuilder().add({std::string(257, 'a')}).build("t5"), "unknown_token_id", 0U),
      "a piece of 257 bytes");
}

// At this length, quadratic work would take many minutes, and a stack that grows would overflow.
void expect_long_runs_survive(const Tokenizer& tokenizer) {
  for (const char* unit : {"a", "A", " ", " \n", "1", "<", "\xff", "a\xff", "<s"}) {
    std::string text;
    while (text.size() < 200'000) text += unit;
    text += 'b';
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << unit;
  }
}

TEST(Tokenizer, TakesLongRunsOfAnyKind) {
  expect_long_runs_survive(Tokenizer(sentence_piece()));
  for (const tokenizer::SplitRule& rule : tokenizer::split_rules()) {
    SCOPED_TRACE(rule.names[0]);
    expect_long_runs_survive(Tokenizer(byte_level(rule.names[0])));
  }
}

TEST(Tokenizer, EncodersTakeLongRuns) {
  std::string marks = "a";
  while (marks.size() < 400'000) marks += "\u0301\u0316";
  EXPECT_THAT(pieces(word_piece(), marks), ElementsAre(" a"));
  const gguf::Metadata mapped = with(unigram(), "precompiled_charsmap", character_map());
  EXPECT_THAT(pieces(mapped, marks), ElementsAre(" a", "<unk>"));
  EXPECT_EQ(pieces(mapped, std::string(200'000, 'x')).size(), 200'001);
}

TEST(Tokenizer, LosesNothingOfAWordThatIsMergedInParts) {
  const std::string text((1 << 20) + 3, 'a');
  for (const Tokenizer& tokenizer : {Tokenizer(byte_level()), Tokenizer(sentence_piece())}) {
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text);
  }
}

}  // namespace
}  // namespace ternd::test
