#include "engine/tokenizer/tokenizer.h"

#include "engine/base/error.h"
#include "engine/tokenizer/special_matcher.h"
#include "engine/tokenizer/text_encoder.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd {

struct Tokenizer::Parts {
  explicit Parts(const gguf::Metadata& metadata)
      : vocabulary(metadata),
        specials(vocabulary),
        encoder(vocabulary.family() == tokenizer::Family::kByteLevel
                    ? make_byte_level_encoder(metadata, vocabulary)
                    : make_sentence_piece_encoder(metadata, vocabulary)) {
    if (metadata.boolean("tokenizer.ggml.add_bos_token").value_or(encoder->adds_bos_by_default())) {
      added_bos = vocabulary.bos();
    }
    if (metadata.boolean("tokenizer.ggml.add_eos_token").value_or(false)) {
      added_eos = vocabulary.eos();
    }
  }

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
  if (options.add_special && parts_->added_bos) tokens.push_back(*parts_->added_bos);
  const ByteRange everything[] = {{0, text.size()}};
  const auto literal = options.parse_special ? options.literal : everything;
  size_t done = 0;
  for (const tokenizer::SpecialMatch& match : parts_->specials.find_all(text, literal)) {
    encode_plain(done, match.range.begin);
    tokens.push_back(match.token);
    done = match.range.end;
  }
  encode_plain(done, text.size());
  if (options.add_special && parts_->added_eos) tokens.push_back(*parts_->added_eos);
  return tokens;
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

std::optional<Token> Tokenizer::bos() const { return parts_->vocabulary.bos(); }
std::optional<Token> Tokenizer::eos() const { return parts_->vocabulary.eos(); }
bool Tokenizer::adds_bos() const { return parts_->added_bos.has_value(); }
const std::vector<Token>& Tokenizer::end_tokens() const { return parts_->vocabulary.end_tokens(); }

}  // namespace ternd
