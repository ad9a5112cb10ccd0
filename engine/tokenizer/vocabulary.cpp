#include "engine/tokenizer/vocabulary.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/tokenizer/spelling.h"

namespace ternd::tokenizer {
namespace {

// Files often name only one of their end tokens, and some mistype the rest.
constexpr std::string_view kEndSpellings[] = {
    "<|endoftext|>", "<|end_of_text|>",  "<|im_end|>",         "<|eot_id|>",
    "<|eom_id|>",    "<|end|>",          "<end_of_turn>",      "<|fim_pad|>",
    "<|repo_name|>", "<|file_sep|>",     "<end_of_utterance>", "<｜end▁of▁sentence｜>",
    "<turn|>",       "<|tool_response>", "<|return|>",         "<|call|>",
};

// These count only as control tokens: to Qwen, for one, "</s>" is a piece of HTML.
constexpr std::string_view kAmbiguousEndSpellings[] = {"</s>", "<eos>", "<EOT>"};

// The tokens that give the replies of gpt-oss and Gemma 4 their structure, and those around
// Gemma 3's pictures. Some files type them as user-defined, which would let any text write them.
constexpr std::string_view kReplyMarkupSpellings[] = {
    "<|start|>",  "<|channel|>",  "<|constrain|>", "<|message|>",      "<|channel>",
    "<channel|>", "<|tool_call>", "<tool_call|>",  "<tool_response|>", "<|\"|>"};
constexpr std::string_view kPictureSpellings[] = {"<start_of_image>", "<end_of_image>"};

bool is_listed_spelling(std::string_view spelling, std::span<const std::string_view> list) {
  return spelling.starts_with('<') && std::ranges::count(list, spelling) > 0;
}

bool spells_an_end(std::string_view spelling, TokenType type) {
  return is_listed_spelling(spelling, kEndSpellings) ||
         (type == TokenType::kControl && is_listed_spelling(spelling, kAmbiguousEndSpellings));
}

Family read_family(const gguf::Metadata& metadata) {
  const auto name = metadata.string("tokenizer.ggml.model");
  if (!name) fail("the model has no tokenizer: tokenizer.ggml.model is missing");
  if (name == "llama") return Family::kSentencePiece;
  if (name == "gpt2") return Family::kByteLevel;
  if (name == "bert") return Family::kWordPiece;
  if (name == "t5") return Family::kUnigram;
  if (name == "gemma4") return Family::kGemma4;
  fail(
      "tokenizer {} is not supported, only llama (SentencePiece), gpt2 (byte-level BPE), gemma4, "
      "bert (WordPiece) and t5 (Unigram)",
      quote(*name));
}

TokenType checked_type(int64_t type, size_t token) {
  if (type == 0) return TokenType::kUnused;  // GGUF's "undefined"
  if (type < 0 || type > static_cast<int64_t>(TokenType::kByte)) {
    fail("tokenizer.ggml.token_type gives token {} the unknown type {}", token, type);
  }
  return static_cast<TokenType>(type);
}

uint64_t hash(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata) : family_(read_family(metadata)) {
  const auto* spellings = metadata.strings("tokenizer.ggml.tokens");
  if (spellings == nullptr || spellings->empty()) fail("tokenizer.ggml.tokens is missing or empty");
  const auto types = metadata.integers("tokenizer.ggml.token_type");
  if (types && types->size() != spellings->size()) {
    fail("tokenizer.ggml.token_type has {} entries for {} tokens", types->size(),
         spellings->size());
  }
  // An encoder ends each text with EOS. RoBERTa's has GPT-2's <|endoftext|> as a plain piece.
  const bool keeps_plain_ends = family_ == Family::kByteLevel &&
                                metadata.boolean("tokenizer.ggml.add_eos_token").value_or(false);
  for (size_t i = 0; i < spellings->size(); ++i) {
    TokenType type = types ? checked_type((*types)[i], i) : TokenType::kNormal;
    if (spells_an_end((*spellings)[i], type)) {
      if (type != TokenType::kNormal || !keeps_plain_ends) type = TokenType::kControl;
      end_tokens_.push_back(size());
    } else if (type == TokenType::kControl || type == TokenType::kUserDefined) {
      const bool is_markup = is_listed_spelling((*spellings)[i], kReplyMarkupSpellings);
      if (is_markup) reply_markup_.push_back(size());
      if (is_markup || is_listed_spelling((*spellings)[i], kPictureSpellings)) {
        type = TokenType::kControl;
      }
    }
    add_token((*spellings)[i], type);
  }
  index_ = HashIndex(types_.size());
  index_tokens(TokenType::kNormal);
  index_tokens(TokenType::kUserDefined);
  read_roles(metadata);
  keep_message_end_in_reply();
}

// <|end|> ends a reply of Phi-3's, but only one of the messages in a reply of gpt-oss's.
void Vocabulary::keep_message_end_in_reply() {
  const auto find_end = [this](std::string_view spelling) {
    return std::ranges::find(end_tokens_, spelling, [this](Token token) { return piece(token); });
  };
  for (const std::string_view spelling : {"<|return|>", "<|call|>", "<|end|>"}) {
    if (find_end(spelling) == end_tokens_.end()) return;
  }
  reply_markup_.push_back(*find_end("<|end|>"));
  std::erase(end_tokens_, reply_markup_.back());
}

std::string Vocabulary::bytes_spelled(std::string_view spelling) const {
  return family_ == Family::kByteLevel ? byte_level_bytes(spelling) : restore_spaces(spelling);
}

void Vocabulary::add_token(std::string_view spelling, TokenType type) {
  if (type == TokenType::kNormal) {
    bytes_ += bytes_spelled(spelling);
  } else if (type == TokenType::kByte) {
    const std::optional<char> byte = fallback_byte(spelling);
    if (!byte) fail("byte token {} is spelled {}, not like <0x0A>", size(), quote(spelling));
    bytes_ += *byte;
  } else if (type != TokenType::kUnused) {
    // llama.cpp's converter marks an added token as the start of a word.
    if (family_ == Family::kWordPiece && spelling.starts_with(kSpaceMark)) {
      spelling.remove_prefix(kSpaceMark.size());
    }
    bytes_ += spelling;
  }
  offsets_.push_back(bytes_.size());
  types_.push_back(type);
}

void Vocabulary::index_tokens(TokenType type) {
  for (Token token = 0; token < size(); ++token) {
    if (types_[token] != type) continue;
    const auto is_same = [&](Token other) { return piece(other) == piece(token); };
    index_.insert(hash(piece(token)), is_same, token);
    longest_piece_ = std::max(longest_piece_, piece(token).size());
  }
}

Token Vocabulary::find(std::string_view bytes) const {
  return index_.find(hash(bytes), [&](Token token) { return piece(token) == bytes; });
}

Token Vocabulary::required_unknown() const {
  if (!unknown_) fail("tokenizer.ggml.unknown_token_id is missing, and this tokenizer needs it");
  return *unknown_;
}

void Vocabulary::read_roles(const gguf::Metadata& metadata) {
  unknown_ = read_id(metadata, "tokenizer.ggml.unknown_token_id");
  bos_ = read_id(metadata, "tokenizer.ggml.bos_token_id");
  eos_ = read_id(metadata, "tokenizer.ggml.eos_token_id");
  if (family_ == Family::kSentencePiece && size() > 2) {  // SentencePiece's own defaults
    unknown_ = unknown_.value_or(0);
    bos_ = bos_.value_or(1);
    eos_ = eos_.value_or(2);
  }
  if (family_ == Family::kWordPiece) {
    if (const auto cls = read_id(metadata, "tokenizer.ggml.cls_token_id")) bos_ = cls;
    if (const auto sep = read_id(metadata, "tokenizer.ggml.seperator_token_id")) eos_ = sep;
    if (size() > 102) {  // BERT's own ids
      unknown_ = unknown_.value_or(100);
      bos_ = bos_.value_or(101);
      eos_ = eos_.value_or(102);
    }
  }

  for (const auto end : {eos_, read_id(metadata, "tokenizer.ggml.eot_token_id"),
                         read_id(metadata, "tokenizer.ggml.eom_token_id")}) {
    if (end) end_tokens_.push_back(*end);
  }
  constexpr std::string_view kListKey = "tokenizer.ggml.eos_token_ids";
  for (const int64_t id : metadata.integers(kListKey).value_or(std::vector<int64_t>())) {
    end_tokens_.push_back(checked_id(kListKey, id));
  }
  std::sort(end_tokens_.begin(), end_tokens_.end());
  end_tokens_.erase(std::unique(end_tokens_.begin(), end_tokens_.end()), end_tokens_.end());
}

std::optional<Token> Vocabulary::read_id(const gguf::Metadata& metadata,
                                         std::string_view key) const {
  const int64_t id = metadata.integer(key).value_or(-1);
  if (id == -1 || id == UINT32_MAX) return std::nullopt;  // some converters write -1 for "none"
  return checked_id(key, id);
}

Token Vocabulary::checked_id(std::string_view key, int64_t id) const {
  if (id < 0 || id >= size()) fail("{} is {}, but the vocabulary has {} tokens", key, id, size());
  return static_cast<Token>(id);
}

std::vector<float> read_scores(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const size_t tokens = vocabulary.size();
  const auto* scores = metadata.floats("tokenizer.ggml.scores");
  if (scores == nullptr) return std::vector<float>(tokens);
  if (scores->size() != tokens) {
    fail("tokenizer.ggml.scores has {} entries for {} tokens", scores->size(), tokens);
  }
  for (const float score : *scores) {
    if (std::isnan(score)) fail("tokenizer.ggml.scores holds a value that is not a number");
  }
  return *scores;
}

}  // namespace ternd::tokenizer
