#include <gmock/gmock.h>

#include "engine/tokenizer/tokenizer.h"
#include "tests/engine/commands/convert/source_folder.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using ConvertText = SourceFolder;

constexpr const char* kSentencePiece = R"(
  "added_tokens": [{"id": 0, "content": "<unk>", "special": true},
                   {"id": 1, "content": "<s>", "special": true},
                   {"id": 2, "content": "</s>", "special": true}],
  "pre_tokenizer": null,
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
  "model": {"byte_fallback": true, "merges": [["a", "b"], ["▁", "a"]],
    "vocab": {"<0x0A>": 3, "▁a": 4, "ab": 5, "▁": 6, "a": 7, "b": 8}})";

TEST_F(ConvertText, TypesAddedTokensAndPadsTheVocabulary) {
  patch("tokenizer_config.json",
        R"("added_tokens_decoder": {"9": {"content": "<late>", "special": true}})");
  const gguf::Metadata metadata = convert().metadata();
  EXPECT_THAT(*metadata.integers("tokenizer.ggml.token_type"),
              ElementsAre(1, 1, 1, 1, 1, 3, 4, 3, 5, 3, 5, 5));
  EXPECT_EQ(metadata.strings("tokenizer.ggml.tokens")->back(), "[PAD11]");
  EXPECT_THAT(Tokenizer(metadata).encode("<s>ab ab<think>"), ElementsAre(5, 3, 4, 6));
}

TEST_F(ConvertText, ReadsMergesAsPairs) {
  patch("tokenizer.json",
        R"("model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]})");
  EXPECT_THAT(*convert().metadata().strings("tokenizer.ggml.merges"), ElementsAre("a b"));
}

TEST_F(ConvertText, KnowsAPreTokenizerByItsSteps) {
  const auto recognised = [&](const std::string& steps) {
    patch("tokenizer.json",
          R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [)" + steps + "]}");
    return convert().metadata().string("tokenizer.ggml.pre");
  };
  const auto split = [](const std::string& digits) {
    return R"({"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ")"
           R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|)" +
           digits +
           R"(| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},)"
           R"({"type": "ByteLevel", "use_regex": false})";
  };
  EXPECT_EQ(recognised(R"({"type": "ByteLevel"})"), "gpt-2");
  EXPECT_EQ(recognised(R"({"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"})"),
            "smollm");
  const auto composes = [&] {
    return convert().metadata().boolean("tokenizer.ggml.normalize_nfc");
  };
  EXPECT_EQ(recognised(split(R"(\\p{N})")), "qwen2");
  EXPECT_EQ(composes(), false);
  patch("tokenizer.json", R"("normalizer": {"type": "NFC"})");
  EXPECT_EQ(recognised(split(R"(\\p{N})")), "qwen2");
  EXPECT_EQ(composes(), std::nullopt);
  EXPECT_EQ(recognised(R"({"type": "ByteLevel"})"), "gpt-2");
  EXPECT_EQ(composes(), true);
  patch("tokenizer.json", R"("model": {"vocab": {}, "merges": [], "ignore_merges": true})");
  EXPECT_EQ(recognised(split(R"(\\p{N}{1,3})")), "llama-bpe");
}

TEST_F(ConvertText, SentencePieceScoresFollowTheMerges) {
  patch("tokenizer.json", kSentencePiece);
  EXPECT_THAT(Tokenizer(convert().metadata()).encode("ab a\n"), ElementsAre(6, 5, 4, 3));
  patch("tokenizer.json", R"("normalizer": null, "pre_tokenizer":
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": false})");
  EXPECT_THAT(Tokenizer(convert().metadata()).encode("ab a"), ElementsAre(5, 4));
  expect_refused_with("tokenizer.json", R"("model": {"byte_fallback": true, "merges": [],
    "vocab": {"ab": 5, "a": 7, "b": 8}})",
                      "lacks 'a' + 'b'");
}

TEST_F(ConvertText, WordPieceKeepsItsCaseAndItsFrame) {
  patch("tokenizer.json", R"(
    "added_tokens": [{"id": 0, "content": "[CLS]", "special": true},
                     {"id": 1, "content": "[SEP]", "special": true},
                     {"id": 2, "content": "[UNK]", "special": true}],
    "normalizer": {"type": "BertNormalizer", "lowercase": false},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 1]},
    "model": {"type": "WordPiece", "unk_token": "[UNK]", "vocab": {"a": 3, "##a": 4}})");
  EXPECT_THAT(Tokenizer(convert().metadata()).encode("aa A", {.add_special = true}),
              ElementsAre(0, 3, 4, 2, 1));
}

TEST_F(ConvertText, UnigramKeepsItsWayWithSpaces) {
  const auto encode = [&] { return Tokenizer(convert().metadata()).encode("a  aa? "); };
  patch("tokenizer.json", R"(
    "added_tokens": [{"id": 0, "content": "<unk>", "special": true}],
    "normalizer": {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
    "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["▁", -1], ["▁a", -3], ["a", -1]]})");
  EXPECT_THAT(encode(), ElementsAre(1, 3, 1, 3, 3, 0, 1));
  patch("tokenizer.json", R"("normalizer": null, "pre_tokenizer": {"type": "Sequence",
    "pretokenizers": [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁"}]})");
  EXPECT_THAT(encode(), ElementsAre(1, 3, 1, 3, 3, 0));
}

TEST_F(ConvertText, TheEosThatIsAddedIsThePostProcessors) {
  patch("tokenizer_config.json", R"("eos_token": "<|im_end|>")");
  patch("tokenizer.json",
        R"("post_processor": {"single": [{"Sequence": {}}, {"SpecialToken": {"id": "<s>"}}]})");
  EXPECT_THAT(Tokenizer(convert().metadata()).encode("a", {.add_special = true}),
              ElementsAre(0, 5));
}

TEST_F(ConvertText, FindsTheTokensRoles) {
  patch("config.json", R"("bos_token_id": 0, "eos_token_id": 6, "pad_token_id": -1)");
  patch("tokenizer_config.json", R"("bos_token": {"content": "<s>"})");
  const Tokenizer from_config(convert().metadata());
  EXPECT_EQ(from_config.bos(), 5);
  EXPECT_EQ(from_config.eos(), 6);
  patch("special_tokens_map.json", R"("eos_token": "<|im_end|>")");
  patch("generation_config.json", R"("eos_token_id": [7, 8, 9, 10])");
  const Tokenizer named(convert().metadata());
  EXPECT_EQ(named.eos(), 7);
  EXPECT_THAT(named.end_tokens(), ElementsAre(7, 8, 9, 10));
}

TEST_F(ConvertText, AddsBosAsTheTokenizerDoes) {
  patch("tokenizer_config.json", R"("bos_token": "<s>")");
  EXPECT_FALSE(Tokenizer(convert().metadata()).adds_bos());
  patch("tokenizer.json", R"("post_processor": {"type": "Sequence", "processors": [
    {"type": "ByteLevel"}, {"single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]}]})");
  EXPECT_THAT(Tokenizer(convert().metadata()).encode("a", {.add_special = true}),
              ElementsAre(5, 0));
  patch("tokenizer_config.json", R"("add_bos_token": false)");
  EXPECT_FALSE(Tokenizer(convert().metadata()).adds_bos());
}

TEST_F(ConvertText, TakesTheChatTemplateFromAnyOfItsPlaces) {
  const auto text = [&](const std::string& suffix = "") {
    return convert().metadata().string("tokenizer.chat_template" + suffix);
  };
  EXPECT_EQ(text(), std::nullopt);
  patch("tokenizer_config.json", R"("chat_template": "one")");
  EXPECT_EQ(text(), "one");
  patch("tokenizer_config.json", R"("chat_template": [{"name": "tool_use", "template": "tools"},
                                                      {"name": "default", "template": "two"}])");
  EXPECT_EQ(text(), "two");
  EXPECT_EQ(text(".tool_use"), "tools");
  write_file(source_ / "chat_template.jinja", "three");
  EXPECT_EQ(text(), "three");
}

TEST_F(ConvertText, KeepsSamplingDefaults) {
  patch("generation_config.json", R"("temperature": 0.5, "top_k": 20, "repetition_penalty": 1.25)");
  const gguf::Metadata metadata = convert().metadata();
  EXPECT_EQ(metadata.real("general.sampling.temp"), 0.5);
  EXPECT_EQ(metadata.integer("general.sampling.top_k"), 20);
  EXPECT_EQ(metadata.real("general.sampling.penalty_repeat"), 1.25);
  EXPECT_EQ(metadata.find("general.sampling.top_p"), nullptr);
}

TEST_F(ConvertText, NamesWhatIsDamagedOrUnsupported) {
  const auto expect = [&](const std::string& members, const std::string& message) {
    expect_refused_with("tokenizer.json", members, message);
  };
  expect(R"("model": {"type": "WordLevel"})", "model.type is 'WordLevel'");
  expect(R"("model": {"type": "WordPiece"})", "pre_tokenizer is a 'ByteLevel' step");
  expect(R"("model": {"max_input_chars_per_word": 9})", "max_input_chars_per_word must be 100");
  expect(R"("model": {"vocab": []}, "normalizer": {"type": "Precompiled",
            "precompiled_charsmap": "AA*A"})",
         "precompiled_charsmap is not Base64");
  expect(R"("model": {"vocab": {"a": 12}})", "vocab_size is 12");
  expect(R"("model": {"vocab": {"a": 0, "b": 0}})", "model.vocab.b has id 0, as 'a' does");
  expect(R"("model": {"vocab": {}, "merges": ["ab"]})", "model.merges[0] must be two tokens");
  expect(R"("normalizer": {"type": "Lowercase"})", "normalizer is a 'Lowercase' step");
  expect(R"("pre_tokenizer": null)", "has no ByteLevel step");
  expect(R"("pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true})", "in this form");
  expect(R"("pre_tokenizer": {"type": "ByteLevel", "use_regex": false})", "splits text in a way");
  expect_refused_with("config.json", R"("eos_token_id": 12)", "eos_token_id must be");
  remove(source_ / "tokenizer.json");
  expect_refused("tokenizer.json: No such file");
}

}  // namespace
}  // namespace ternd::test
