#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/tokenizer/hash_index.h"
#include "kernels/types.h"

namespace ternd::tokenizer {

inline constexpr Token kNoToken = HashIndex::kAbsent;

enum class Family { kSentencePiece, kByteLevel, kWordPiece, kUnigram, kGemma4 };

// The values are GGUF's.
enum class TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// Every token's bytes and type, and the tokens that have a role.
class Vocabulary {
 public:
  // Throws an Error for a damaged or unsupported vocabulary.
  explicit Vocabulary(const gguf::Metadata& metadata);

  Family family() const { return family_; }
  int size() const { return static_cast<int>(types_.size()); }
  TokenType type(Token token) const { return types_[token]; }
  bool is_control(Token token) const {
    return type(token) == TokenType::kControl || type(token) == TokenType::kUnknown;
  }
  bool is_reply_markup(Token token) const { return std::ranges::count(reply_markup_, token) > 0; }
  std::string_view piece(Token token) const {
    return {bytes_.data() + offsets_[token], offsets_[token + 1] - offsets_[token]};
  }

  // What the spelling of an ordinary token stands for.
  std::string bytes_spelled(std::string_view spelling) const;

  // Returns the token for these bytes, or kNoToken. It is never a control token, so that no merge
  // of a user's text can make one.
  Token find(std::string_view bytes) const;
  size_t longest_piece() const { return longest_piece_; }  // in bytes, of those that `find` knows

  // To WordPiece, these are [CLS] and [SEP].
  std::optional<Token> bos() const { return bos_; }
  std::optional<Token> eos() const { return eos_; }
  std::optional<Token> unknown() const { return unknown_; }
  Token required_unknown() const;  // throws an Error if there is none
  const std::vector<Token>& end_tokens() const { return end_tokens_; }

 private:
  void add_token(std::string_view spelling, TokenType type);
  void index_tokens(TokenType type);
  void keep_message_end_in_reply();
  void read_roles(const gguf::Metadata& metadata);
  std::optional<Token> read_id(const gguf::Metadata& metadata, std::string_view key) const;
  Token checked_id(std::string_view key, int64_t id) const;

  Family family_;
  std::string bytes_;                    // all pieces, end to end
  std::vector<uint32_t> offsets_ = {0};  // piece i is bytes_[offsets_[i], offsets_[i + 1])
  std::vector<TokenType> types_;
  HashIndex index_;
  size_t longest_piece_ = 0;
  std::optional<Token> bos_;
  std::optional<Token> eos_;
  std::optional<Token> unknown_;
  std::vector<Token> end_tokens_;  // sorted
  std::vector<Token> reply_markup_;
};

// Returns a score for each token, which is 0 if the file has none.
std::vector<float> read_scores(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace ternd::tokenizer
