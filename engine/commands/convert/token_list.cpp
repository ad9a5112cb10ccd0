#include "engine/commands/convert/token_list.h"

#include <charconv>
#include <set>
#include <unordered_map>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/commands/convert/tokenizer_scheme.h"
#include "engine/tokenizer/spelling.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::convert {
namespace {

using tokenizer::Family;
using tokenizer::TokenType;
using MergeList = std::vector<std::pair<std::string_view, std::string_view>>;

struct TokenList {
  explicit TokenList(int64_t size) : spellings(size), types(size, TokenType::kUnused) {}

  void set(int64_t id, std::string_view spelling, TokenType type, const Json& source) {
    if (id >= std::ssize(spellings)) {
      source.refuse(fmt::format("has id {}, but the model's vocab_size is {}", id, types.size()));
    }
    spellings[id] = spelling;
    types[id] = type;
  }

  std::vector<std::string> spellings;
  std::vector<TokenType> types;
};

// GGUF marks the pieces that start a word, where tokenizer.json marks the others.
std::string word_piece_spelling(std::string_view spelling) {
  if (spelling.size() > 2 && spelling.starts_with("##")) return std::string(spelling.substr(2));
  return std::string(tokenizer::kSpaceMark).append(spelling);
}

// Returns the scores. Each entry is [piece, score], and its place is its id.
std::vector<float> add_scored_tokens(const Json& vocabulary, TokenList& list) {
  if (!vocabulary.exists()) vocabulary.refuse("is missing");
  std::vector<float> scores(list.types.size());
  int64_t id = 0;
  for (const Json& entry : vocabulary) {
    list.set(id, entry.item(0).string(), TokenType::kNormal, entry);
    scores[id++] = static_cast<float>(entry.item(1).real(-1e30, 1e30));
  }
  return scores;
}

void add_model_tokens(const Json& model, Family family, TokenList& list) {
  if (!model["vocab"].exists()) model["vocab"].refuse("is missing");
  for (const auto& [spelling, entry] : model["vocab"].members()) {
    const int64_t id = entry.integer(0, INT32_MAX);
    if (id < std::ssize(list.types) && list.types[id] != TokenType::kUnused) {
      entry.refuse(fmt::format("has id {}, as {} does", id, quote(list.spellings[id])));
    }
    const bool is_byte = family == Family::kSentencePiece && tokenizer::fallback_byte(spelling);
    list.set(id,
             family == Family::kWordPiece ? word_piece_spelling(spelling) : std::string(spelling),
             is_byte ? TokenType::kByte : TokenType::kNormal, entry);
  }
}

// Qwen and DeepSeek do not flag all of their markers as special, yet no user should type them.
bool looks_like_control(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
}

void add_added_tokens(const Json& tokenizer, const Json& settings, TokenList& list) {
  const auto add = [&](int64_t id, const Json& token) {
    const std::string_view spelling = token["content"].string();
    const bool control = token["special"].boolean_or(false) || looks_like_control(spelling);
    list.set(id, spelling, control ? TokenType::kControl : TokenType::kUserDefined, token);
  };
  for (const Json& token : tokenizer["added_tokens"].elements()) {
    add(token["id"].integer(0, INT32_MAX), token);
  }
  for (const auto& [key, token] : settings["added_tokens_decoder"].members()) {
    uint32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) token.refuse("is not a token id");
    add(id, token);
  }
}

// A merge is "left right" in older files, and ["left", "right"] in newer ones.
MergeList read_merges(const Json& merges) {
  if (!merges.exists()) merges.refuse("is missing");
  MergeList list;
  for (const Json& merge : merges.elements()) {
    std::string_view left;
    std::string_view right;
    if (merge.is_string()) {
      left = merge.string().substr(0, merge.string().find(' '));
      right = merge.string().substr(std::min(left.size() + 1, merge.string().size()));
    } else if (const std::vector<Json> parts = merge.elements(); parts.size() == 2) {
      left = parts[0].string();
      right = parts[1].string();
    }
    for (const std::string_view part : {left, right}) {
      if (part.empty() || part.find(' ') != part.npos) merge.refuse("must be two tokens");
    }
    list.emplace_back(left, right);
  }
  return list;
}

std::vector<std::string> spell_merges(const MergeList& merges) {
  std::vector<std::string> lines;
  for (const auto& [left, right] : merges) lines.push_back(fmt::format("{} {}", left, right));
  return lines;
}

// SentencePiece joins any two neighbours that make a token, in the order of the tokens' scores. So
// scores can stand for the merges only if every such pair is among them, as it is in a file that
// was made from a SentencePiece model.
std::vector<float> scores_from_merges(const Json& source, const TokenList& list) {
  const MergeList merges = read_merges(source);
  std::unordered_map<std::string_view, size_t> ids;
  for (size_t id = 0; id < list.types.size(); ++id) {
    if (list.types[id] == TokenType::kNormal) ids.emplace(list.spellings[id], id);
  }
  const std::set<MergeList::value_type> listed(merges.begin(), merges.end());
  for (const auto& [spelling, id] : ids) {
    for (size_t cut = 1; cut < spelling.size(); ++cut) {
      const std::pair pair(spelling.substr(0, cut), spelling.substr(cut));
      if (ids.contains(pair.first) && ids.contains(pair.second) && !listed.contains(pair)) {
        source.refuse(fmt::format("lacks {} + {}, so this is no SentencePiece vocabulary",
                                  quote(pair.first), quote(pair.second)));
      }
    }
  }
  std::vector<float> scores(list.types.size(), -static_cast<float>(merges.size()));
  for (size_t rank = merges.size(); rank-- > 0;) {
    const auto merged = ids.find(std::string(merges[rank].first).append(merges[rank].second));
    if (merged != ids.end()) scores[merged->second] = -static_cast<float>(rank);
  }
  return scores;
}

}  // namespace

void convert_token_list(const Json& tokenizer, const Json& settings, int64_t size,
                        gguf::Metadata& metadata) {
  const TokenizerScheme scheme = recognise_scheme(tokenizer);
  TokenList list(size);
  for (const auto& [key, value] : scheme.keys.entries()) metadata.set(key, value);
  const Json model = tokenizer["model"];
  if (scheme.family == Family::kUnigram) {
    metadata.set("tokenizer.ggml.scores", add_scored_tokens(model["vocab"], list));
  } else {
    add_model_tokens(model, scheme.family, list);
  }
  add_added_tokens(tokenizer, settings, list);
  if (scheme.family == Family::kSentencePiece) {
    metadata.set("tokenizer.ggml.scores", scores_from_merges(model["merges"], list));
  } else if (scheme.family == Family::kByteLevel) {
    metadata.set("tokenizer.ggml.merges", spell_merges(read_merges(model["merges"])));
  }

  std::vector<int32_t> types;
  for (int64_t id = 0; id < size; ++id) {
    if (list.types[id] == TokenType::kUnused) list.spellings[id] = fmt::format("[PAD{}]", id);
    types.push_back(static_cast<int32_t>(list.types[id]));
  }
  metadata.set("tokenizer.ggml.tokens", std::move(list.spellings));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
}

}  // namespace ternd::convert
