#include "engine/tokenizer/tokenizer.h"

#include "engine/base/error.h"
#include "engine/tokenizer/special_matcher.h"
#include "engine/tokenizer/text_encoder.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd {
namespace {

std::unique_ptr<tokenizer::TextEncoder> make_encoder(const gguf::Metadata& metadata,
                                                     const tokenizer::Vocabulary& vocabulary) {
  switch (vocabulary.family()) {
    case tokenizer::Family::kByteLevel: return make_byte_level_encoder(metadata, vocabulary);
    case tokenizer::Family::kWordPiece: return make_word_piece_encoder(metadata, vocabulary);
    case tokenizer::Family::kUnigram: return make_unigram_encoder(metadata, vocabulary);
    case tokenizer::Family::kSentencePiece:
    case tokenizer::Family::kGemma4: break;
  }
  return make_sentence_piece_encoder(metadata, vocabulary);
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const gguf::Metadata& metadata)
      : vocabulary(metadata), specials(vocabulary), encoder(make_encoder(metadata, vocabulary)) {
    const tokenizer::Framing usual = encoder->default_framing();
    // BERT always has [CLS] and [SEP]. Its files' flags tell of BOS and EOS, which it lacks.
    const bool always = vocabulary.family() == tokenizer::Family::kWordPiece;
    if (always || has_one_bos() ||
        metadata.boolean("tokenizer.ggml.add_bos_token").value_or(usual.bos)) {
      added_bos = vocabulary.bos();
    }
    if (always || metadata.boolean("tokenizer.ggml.add_eos_token").value_or(usual.eos)) {
      added_eos = vocabulary.eos();
    }
  }

  // Gemma 4 goes wrong with no BOS and with two, and its first files ask for none.
  bool has_one_bos() const { return vocabulary.family() == tokenizer::Family::kGemma4; }

  Token checked(Token token) const {
    if (token < 0 || token >= vocabulary.size()) {
      fail("token {} is outside the vocabulary of {}", token, vocabulary.size());
    }
    return token;
  }

  tokenizer::Vocabulary vocabulary;
  tokenizer::SpecialMatcher specials;
  std::unique_ptr<tokenizer::TextEncoder> encoder;
  std::optional<Token> added_bos;
  std::optional<Token> added_eos;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata) : parts_(std::make_shared<Parts>(metadata)) {}

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  std::vector<Token> tokens;
  const auto encode_plain = [&](size_t begin, size_t end) {
    if (begin < end) parts_->encoder->encode(text.substr(begin, end - begin), tokens);
  };
  const ByteRange everything[] = {{0, text.size()}};
  const auto literal = options.parse_special ? options.literal : everything;
  size_t done = 0;
  for (const tokenizer::SpecialMatch& match : parts_->specials.find_all(text, literal)) {
    encode_plain(done, match.range.begin);
    tokens.push_back(match.token);
    done = match.range.end;
  }
  encode_plain(done, text.size());
  if (options.add_special) return frame(tokens);
  return tokens;
}

std::vector<Token> Tokenizer::frame(std::span<const Token> text) const {
  std::vector<Token> tokens;
  tokens.reserve(text.size() + 2);
  const bool has_bos = parts_->has_one_bos() && !text.empty() && text.front() == parts_->added_bos;
  if (parts_->added_bos && !has_bos) tokens.push_back(*parts_->added_bos);
  tokens.insert(tokens.end(), text.begin(), text.end());
  if (parts_->added_eos) tokens.push_back(*parts_->added_eos);
  return tokens;
}

TokenPair Tokenizer::frame_pair(std::span<const Token> first, std::span<const Token> second) const {
  const bool has_types = parts_->vocabulary.family() == tokenizer::Family::kWordPiece;
  const std::optional<Token> separator = parts_->added_eos;
  std::vector<Token> tokens = frame(first);
  const size_t first_tokens = tokens.size();
  if (separator && !has_types) tokens.push_back(*separator);
  tokens.insert(tokens.end(), second.begin(), second.end());
  if (separator) tokens.push_back(*separator);
  const size_t type_0_tokens = has_types ? first_tokens : tokens.size();
  return {std::move(tokens), type_0_tokens};
}

std::string_view Tokenizer::piece(Token token) const {
  return parts_->vocabulary.piece(parts_->checked(token));
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
  if (parts_->encoder->adds_space_prefix() && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

int Tokenizer::size() const { return parts_->vocabulary.size(); }

bool Tokenizer::is_control(Token token) const {
  return parts_->vocabulary.is_control(parts_->checked(token));
}

bool Tokenizer::is_reply_markup(Token token) const {
  return parts_->vocabulary.is_reply_markup(token);
}

std::optional<Token> Tokenizer::bos() const { return parts_->vocabulary.bos(); }
std::optional<Token> Tokenizer::eos() const { return parts_->vocabulary.eos(); }
bool Tokenizer::adds_bos() const { return parts_->added_bos.has_value(); }
const std::vector<Token>& Tokenizer::end_tokens() const { return parts_->vocabulary.end_tokens(); }

}  // namespace ternd
