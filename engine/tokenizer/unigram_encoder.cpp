#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/tokenizer/character_map.h"
#include "engine/tokenizer/characters.h"
#include "engine/tokenizer/merger.h"
#include "engine/tokenizer/spelling.h"
#include "engine/tokenizer/text_encoder.h"

namespace ternd::tokenizer {
namespace {

// The time for a byte of text grows with the longest piece. XLM-R's has 48 bytes.
constexpr size_t kMaxUnigramPieceBytes = 256;
constexpr double kUnknownPenalty = 10;

// Splits each word into the pieces whose scores have the largest sum.
class UnigramEncoder final : public TextEncoder {
 public:
  UnigramEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        map_(metadata),
        scores_(read_scores(metadata, vocabulary)),
        unknown_(vocabulary.required_unknown()),
        adds_space_prefix_(metadata.boolean("tokenizer.ggml.add_space_prefix").value_or(true)),
        joins_spaces_(metadata.boolean(kJoinSpacesKey).value_or(false)),
        trims_end_(metadata.boolean(kTrimEndKey).value_or(joins_spaces_)) {
    if (vocabulary.longest_piece() > kMaxUnigramPieceBytes) {
      fail("tokenizer.ggml.tokens has a piece of {} bytes, and a Unigram piece may have {}",
           vocabulary.longest_piece(), kMaxUnigramPieceBytes);
    }
    // Converters give padding a score far below any real one.
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (vocabulary.type(token) == TokenType::kUnused) continue;
      unknown_score_ = std::min(unknown_score_, scores_[token] - kUnknownPenalty);
    }
  }

  void encode(std::string_view text, std::vector<Token>& tokens) const override {
    const std::string spaced = with_spaces_settled(map_.apply(text));
    std::vector<Path> paths;
    for (std::string_view rest = spaced; !rest.empty();) {
      size_t end = std::min(rest.substr(0, kMaxWordBytes).find(' ', 1), kMaxWordBytes);
      while (end < rest.size() && is_continuation_byte(rest[end])) ++end;
      const std::string_view word = rest.substr(0, end);
      encode_word(word, paths, tokens);
      rest.remove_prefix(word.size());
    }
  }

  Framing default_framing() const override { return {.eos = true}; }
  bool adds_space_prefix() const override { return adds_space_prefix_; }

 private:
  // The best way to spell a word up to some byte: its sum, and its last piece.
  struct Path {
    double score = 0;
    uint32_t begin = 0;
    Token token = kNoToken;
  };

  std::string with_spaces_settled(std::string_view text) const {
    std::string result;
    while (!text.empty()) {
      const auto [code, bytes] = first_character(text);
      const bool is_space = code == ' ' || bytes == kSpaceMark ||
                            (joins_spaces_ && trims_end_ && is_white_space(code));
      if (result.empty() && adds_space_prefix_ && !is_space) result += ' ';
      if (!is_space) {
        result += bytes;
      } else if (!joins_spaces_ || !result.ends_with(' ')) {
        result += ' ';
      }
      text.remove_prefix(bytes.size());
    }
    if (trims_end_) result.erase(result.find_last_not_of(' ') + 1);
    return result;
  }

  void encode_word(std::string_view word, std::vector<Path>& paths,
                   std::vector<Token>& tokens) const {
    paths.assign(word.size() + 1, {});
    for (uint32_t begin = 0; begin < word.size(); ++begin) {
      if (!is_continuation_byte(word[begin])) extend_paths(word, begin, paths);
    }
    const auto first = std::ssize(tokens);
    for (size_t end = word.size(); end > 0; end = paths[end].begin) {
      const Token token = paths[end].token;
      const bool repeats_unknown =
          token == unknown_ && std::ssize(tokens) > first && tokens.back() == unknown_;
      if (!repeats_unknown) tokens.push_back(token);
    }
    std::reverse(tokens.begin() + first, tokens.end());
  }

  // Of two paths with one score, that with the longer last piece stays.
  void extend_paths(std::string_view word, uint32_t begin, std::vector<Path>& paths) const {
    const auto offer = [&](size_t end, Token token, double score) {
      score += paths[begin].score;
      if (paths[end].token == kNoToken || score > paths[end].score) {
        paths[end] = {score, begin, token};
      }
    };
    const size_t character_end = begin + first_character(word.substr(begin)).bytes.size();
    const size_t last = std::min(word.size(), begin + vocabulary_.longest_piece());
    for (size_t end = character_end; end <= std::max(last, character_end); ++end) {
      if (end < word.size() && is_continuation_byte(word[end])) continue;
      const Token token = vocabulary_.find(word.substr(begin, end - begin));
      if (token != kNoToken) {
        offer(end, token, scores_[token]);
      } else if (end == character_end) {
        offer(end, unknown_, unknown_score_);
      }
    }
  }

  const Vocabulary& vocabulary_;
  CharacterMap map_;
  std::vector<float> scores_;
  Token unknown_;
  double unknown_score_ = -kUnknownPenalty;
  bool adds_space_prefix_;
  bool joins_spaces_;
  bool trims_end_;
};

}  // namespace

std::unique_ptr<TextEncoder> make_unigram_encoder(const gguf::Metadata& metadata,
                                                  const Vocabulary& vocabulary) {
  return std::make_unique<UnigramEncoder>(metadata, vocabulary);
}

}  // namespace ternd::tokenizer
