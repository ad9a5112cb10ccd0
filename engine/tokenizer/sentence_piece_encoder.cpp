#include <array>
#include <bitset>

#include "engine/base/utf8.h"
#include "engine/tokenizer/merge_table.h"
#include "engine/tokenizer/merger.h"
#include "engine/tokenizer/spelling.h"
#include "engine/tokenizer/text_encoder.h"

namespace ternd::tokenizer {
namespace {

// The two bytes on either side of `position`, as one number.
size_t byte_pair(std::string_view text, size_t position) {
  return static_cast<uint8_t>(text[position - 1]) << 8 | static_cast<uint8_t>(text[position]);
}

// Merges characters, and falls back on bytes. SentencePiece ranks a merge by the score of its
// result, and Gemma 4 by a list of merges.
class SentencePieceEncoder final : public TextEncoder {
 public:
  SentencePieceEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        adds_space_prefix_(vocabulary.family() == Family::kSentencePiece &&
                           metadata.boolean("tokenizer.ggml.add_space_prefix").value_or(true)) {
    if (vocabulary.family() == Family::kGemma4) {
      merges_.emplace(metadata, vocabulary);
    } else {
      scores_ = read_scores(metadata, vocabulary);
    }
    byte_tokens_.fill(vocabulary.unknown().value_or(kNoToken));
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view piece = vocabulary.piece(token);
      if (vocabulary.type(token) == TokenType::kByte) {
        byte_tokens_[static_cast<uint8_t>(piece[0])] = token;
      }
      for (size_t i = 1; i < piece.size(); ++i) pairs_in_tokens_.set(byte_pair(piece, i));
    }
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    const std::string spaced = (adds_space_prefix_ ? " " : "") + restore_spaces(text);
    std::vector<Symbol> symbols;
    Merger merger;
    for (std::string_view rest = spaced; !rest.empty();) {
      const std::string_view word = first_word(rest, symbols);
      const bool is_line_breaks = merges_ && word.front() == '\n';
      if (const Token whole = is_line_breaks ? vocabulary_.find(word) : kNoToken;
          whole != kNoToken) {
        symbols = {{0, static_cast<uint32_t>(word.size()), whole}};
      }
      merger.merge(symbols, [&](const Symbol& left, const Symbol& right) {
        if (merges_) return merges_->find(left.token, right.token);
        return find_merge(word.substr(left.begin, right.end - left.begin));
      });
      for (const Symbol& symbol : symbols) append(word, symbol, tokens);
      rest.remove_prefix(word.size());
    }
  }

  Framing default_framing() const override { return {.bos = true}; }
  bool adds_space_prefix() const override { return adds_space_prefix_; }

 private:
  // The text up to the first place that no token can span, and its characters. Merging such words
  // one by one gives the same tokens as merging the whole text.
  std::string_view first_word(std::string_view text, std::vector<Symbol>& characters) const {
    characters.clear();
    uint32_t end = 0;
    do {
      const uint32_t begin = end;
      end += std::max<size_t>(1, first_character(text.substr(begin)).bytes.size());
      characters.push_back({begin, end, vocabulary_.find(text.substr(begin, end - begin))});
    } while (end < std::min(text.size(), kMaxWordBytes) && may_span(text, end));
    return text.substr(0, end);
  }

  // Gemma 4 keeps a run of line breaks apart from other text.
  bool may_span(std::string_view text, size_t position) const {
    if (merges_ && (text[position - 1] == '\n') != (text[position] == '\n')) return false;
    return pairs_in_tokens_[byte_pair(text, position)];
  }

  std::optional<Merge> find_merge(std::string_view joined) const {
    const Token token = vocabulary_.find(joined);
    if (token == kNoToken) return std::nullopt;
    return Merge{-scores_[token], token};
  }

  void append(std::string_view word, const Symbol& symbol, std::vector<Token>& tokens) const {
    if (symbol.token != kNoToken) return tokens.push_back(symbol.token);
    for (uint32_t i = symbol.begin; i < symbol.end; ++i) {
      const Token token = byte_tokens_[static_cast<uint8_t>(word[i])];
      if (token != kNoToken) tokens.push_back(token);
    }
  }

  const Vocabulary& vocabulary_;
  std::vector<float> scores_;
  std::optional<MergeTable> merges_;  // in place of the scores
  bool adds_space_prefix_;
  std::array<Token, 256> byte_tokens_;
  std::bitset<1 << 16> pairs_in_tokens_;
};

}  // namespace

std::unique_ptr<TextEncoder> make_sentence_piece_encoder(const gguf::Metadata& metadata,
                                                         const Vocabulary& vocabulary) {
  return std::make_unique<SentencePieceEncoder>(metadata, vocabulary);
}

}  // namespace ternd::tokenizer
