#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "engine/commands/inspect/model_report.h"
#include "engine/gguf/file.h"
#include "engine/load/input_framer.h"
#include "engine/tokenizer/nfc.h"
#include "engine/tokenizer/special_matcher.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/check.h"
#include "tests/fuzz/target.h"
#include "tests/support/embeddings.h"
#include "tests/support/loaded_projector.h"
#include "tests/support/lone_sequence.h"
#include "tests/support/tiny_dflash.h"
#include "tests/support/tiny_vocabulary.h"

namespace ternd::fuzz {
namespace {

// An input is a file's header, and zeros stand in for its tensors.
constexpr int64_t kDataBytes = 4 << 20;

std::vector<std::string> gguf_headers() {
  std::vector<std::string> headers;
  const auto add = [&](const char* architecture, const char* type, const char* variants) {
    test::TinyModel model = test::tiny_model(architecture, type, variants);
    if (!model.is_encoder()) model.vocabulary = 400;
    model.width = model.feed_forward = model.expert_feed_forward = 128;
    model.heads = 2;
    model.kv_heads = model.is_encoder() ? 2 : 1;
    model.delta_key_heads = 1;
    model.delta_value_heads = 2;
    const std::string file = test::read_file(test::TinyFile(model).path());
    headers.push_back(file.substr(0, gguf::read_header(file).data_offset));
  };
  add("llama", "Q8_0", "plain");
  add("qwen2", "F16", "tied-head");
  add("qwen3moe", "Q4_0", "plain");
  add("qwen35", "Q8_0", "mtp-trained");
  add("qwen35", "PQ2_0", "rotated");
  add("qwen35moe", "Q4_0", "plain");
  add("qwen3", "Q8_0", "ranker");
  add("bert", "F16", "plain");
  add("bert", "Q8_0", "ranker");
  for (const char* variants : {"selector+window+own-vocabulary", "markov+noise+old-names"}) {
    const std::string file = test::read_file(test::TinyDflash("Q8_0", variants).path());
    headers.push_back(file.substr(0, gguf::read_header(file).data_offset));
  }
  for (const std::string_view type : test::kProjectorTypes) {
    const test::ProjectorFile projector(
        {.type = std::string(type), .model_width = 32, .layers = 1, .head_size = 8});
    const std::string file = test::read_file(projector.path());
    headers.push_back(file.substr(0, gguf::read_header(file).data_offset));
  }
  return headers;
}

// A large picture would only take time.
void encode_a_picture(const gguf::File& file, const ProjectorSpec& spec) {
  if (spec.fixed_side > 16 * spec.patch_side || spec.tiled_side > 2 * spec.fixed_side) return;
  test::LoadedProjector(file, 2).encode(test::pattern_picture(30, 20));
}

void draft_a_block(const gguf::File& dflash) {
  static const test::TinyFile target("qwen35", "Q8_0", "plain");
  const LoadedModel model = target.load({.kind = DraftKind::kDflash, .file = &dflash});
  test::LoneSequence sequence(*model.runner);
  const Token token[] = {1};
  sequence.step(token);
  const SampleRequest sample[] = {{.top_logprobs = 0}};
  Drafter& drafter = *model.runner->drafter();
  drafter.submit({.segments = {{.rows = sequence.segment(1, token, sample), .block_rows = 63}}});
  for (const DraftToken& guess : drafter.collect()) {
    TERND_CHECK(guess.token >= 0 && guess.token < model.spec.vocabulary);
  }
}

// A header that is accepted must also load, and take a step.
void open_gguf(std::string_view header) {
  static const test::TemporaryFolder folder;
  const std::filesystem::path path = folder / "model.gguf";
  test::write_file(path, header);
  std::filesystem::resize_file(path, header.size() + kDataBytes);
  if (const auto draft = gguf::File::open_any_types(path); is_dflash(draft.metadata())) {
    return draft_a_block(draft);
  }
  const MemoryOptions memory{.context = 128, .cache_tokens = 512};
  const ModelReport report = inspect_model(path, memory);
  if (report.problem) return;
  const gguf::File file = gguf::File::open(path);
  if (report.projector) return encode_a_picture(file, report.projector->format.spec());
  const Tokenizer tokenizer(file.metadata());
  tokenizer.decode(tokenizer.encode("Hello, wörld! <|im_end|>", {.add_special = true}));
  const LoadedModel model = load_model(file, {.devices = test::on_cpu(), .memory = memory});
  const Token last[] = {model.spec.vocabulary - 1};
  if (model.spec.generates()) {
    test::LoneSequence(*model.runner).step(last);
    return;
  }
  const InputFramer framer(model.spec, file.metadata(), tokenizer, model.memory.context);
  const std::string text(200, 'a');
  const FramedInput framed =
      model.spec.scores > 0 ? framer.frame(framer.query(text), text) : framer.frame(text);
  TERND_CHECK(std::ssize(framed.input.tokens) <= model.memory.context);
  test::embed_together(model, {{{last[0]}}});
}

gguf::Metadata byte_level_metadata(const std::string& rule) {
  gguf::Metadata metadata;
  test::add_tiny_vocabulary(metadata, 1000);
  metadata.set("tokenizer.ggml.pre", rule);
  return metadata;
}

Tokenizer byte_level_tokenizer(const std::string& rule) {
  return Tokenizer(byte_level_metadata(rule));
}

// The text in NFC between its special tokens.
std::string composed(std::string_view text) {
  static const tokenizer::Vocabulary vocabulary(byte_level_metadata("qwen2"));
  static const tokenizer::SpecialMatcher specials(vocabulary);
  std::string result;
  size_t done = 0;
  for (const auto& [range, token] : specials.find_all(text, {})) {
    result += tokenizer::to_nfc(text.substr(done, range.begin - done));
    result += vocabulary.piece(token);
    done = range.end;
  }
  return result + tokenizer::to_nfc(text.substr(done));
}

Tokenizer sentence_piece_tokenizer() {
  enum Type : int32_t { kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6 };
  std::vector<std::string> tokens{"<unk>", "<s>", "</s>"};
  std::vector<int32_t> types{kUnknown, kControl, kControl};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), kByte);
  tokens.insert(tokens.end(), {"aaaa", "ab", "aa", "▁a", "▁▁", "<s", "a", "b", "▁", "é"});
  types.resize(tokens.size(), kNormal);
  std::vector<float> scores(tokens.size());
  std::generate(scores.begin(), scores.end(), [score = 0.0F]() mutable { return score--; });
  gguf::Metadata metadata;
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  metadata.set("tokenizer.ggml.scores", std::move(scores));
  return Tokenizer(metadata);
}

// The text serves as a damaged character map too.
void tokenize_for_encoders(std::string_view text) {
  gguf::Metadata metadata;
  metadata.set("tokenizer.ggml.tokens",
               std::vector<std::string>{"?", "▁", "▁a", "▁ab", "a", "b", "é", "▁日", "\xc3"});
  metadata.set("tokenizer.ggml.unknown_token_id", 0U);
  metadata.set("tokenizer.ggml.remove_extra_whitespaces", text.size() % 2 == 0);
  for (const char* model : {"bert", "t5"}) {
    metadata.set("tokenizer.ggml.model", std::string(model));
    const Tokenizer tokenizer(metadata);
    tokenizer.decode(tokenizer.encode(text, {.add_special = true}));
  }
  std::vector<uint8_t> table{0, 4, 0, 0};
  while (table.size() < 1100) table.insert(table.end(), text.begin(), text.end());
  metadata.set("tokenizer.ggml.precompiled_charsmap", std::move(table));
  Tokenizer(metadata).encode(text);
}

// Every tokenizer gives any bytes back, and Qwen's do so in composed form.
void tokenize(std::string_view text) {
  static const Tokenizer sentence_piece = sentence_piece_tokenizer();
  static const Tokenizer byte_level[] = {
      byte_level_tokenizer("qwen2"),        byte_level_tokenizer("qwen35"),
      byte_level_tokenizer("gpt-2"),        byte_level_tokenizer("llama-bpe"),
      byte_level_tokenizer("smollm"),       byte_level_tokenizer("tekken"),
      byte_level_tokenizer("default"),      byte_level_tokenizer("gpt-4o"),
      byte_level_tokenizer("deepseek-llm"), byte_level_tokenizer("deepseek-coder")};
  const ByteRange whole[] = {{0, text.size()}};
  for (const Tokenizer& tokenizer : byte_level) {
    const bool is_qwen = &tokenizer < byte_level + 2;
    TERND_CHECK(tokenizer.decode(tokenizer.encode(text)) ==
                (is_qwen ? composed(text) : std::string(text)));
    for (const Token token : tokenizer.encode(text, {.literal = whole})) {
      TERND_CHECK(!tokenizer.is_control(token));
    }
  }
  sentence_piece.encode(text, {.add_special = true});
  if (!text.empty()) tokenize_for_encoders(text);
  // SentencePiece cannot tell its own sign for a space from a space.
  if (text.find("▁") != std::string_view::npos) return;
  TERND_CHECK(sentence_piece.decode(sentence_piece.encode(text, {.parse_special = false})) == text);
}

std::vector<std::string> texts() {
  return {"It's 1234 o'clock,\r\n\t  naïve 日本語 🦙 e\u0301!",
          "<|im_start|>aaaaab <s></s><|im_end|>", "\xf0\x9f\xa6 \xc3 \xed\xa0\x80 \xff"};
}

}  // namespace

Target gguf_target() { return {"gguf", open_gguf, gguf_headers}; }

Target tokenizer_target() { return {"tokenizer", tokenize, texts}; }

}  // namespace ternd::fuzz
