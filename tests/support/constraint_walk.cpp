#include "tests/support/constraint_walk.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "engine/base/quote.h"
#include "tests/support/tiny_vocabulary.h"

namespace ternd::test {

Tokenizer jumbled_tokenizer(const std::vector<std::string>& tags) {
  constexpr int32_t kControl = 3;
  constexpr int32_t kUserDefined = 4;  // whose spelling is its bytes
  constexpr std::string_view kParts[] = {
      "a",  "b",    "e",  "n",   "u",   "id",   "0",    "1", "9",  "-",          ".",
      "\"", "\"",   "\"", ",",   ":",   " ",    "\n",   "{", "}",  "[",          "]",
      "\\", "\xc3", "é",  "\"}", "\",", "\": ", "\xa9", "<", "</", "parameter>", "think>"};
  std::mt19937 random(1);
  std::set<std::string> jumbles;
  while (jumbles.size() < 1500) {
    // Half are words, so that many tokens stay inside a string.
    const size_t choices = jumbles.size() % 2 == 0 ? 9 : std::size(kParts);
    std::string text;
    for (auto count = 2 + random() % 3; count > 0; --count) text += kParts[random() % choices];
    jumbles.insert(text);
  }

  gguf::Metadata metadata;
  add_tiny_vocabulary(metadata, 400);
  std::vector<std::string> tokens = *metadata.strings("tokenizer.ggml.tokens");
  auto types = std::get<std::vector<int32_t>>(*metadata.find("tokenizer.ggml.token_type"));
  tokens.insert(tokens.end(), tags.begin(), tags.end());
  types.resize(tokens.size(), kControl);
  tokens.insert(tokens.end(), jumbles.begin(), jumbles.end());
  types.resize(tokens.size(), kUserDefined);
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  return Tokenizer(metadata);
}

std::vector<Token> tokens_in(std::span<const uint64_t> mask, const Tokenizer& tokenizer) {
  std::vector<Token> tokens(mask.empty() ? tokenizer.size() : 0);
  std::iota(tokens.begin(), tokens.end(), 0);
  for (int word = 0; word < std::ssize(mask); ++word) {
    for (uint64_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      tokens.push_back(word * 64 + std::countr_zero(bits));
    }
  }
  return tokens;
}

bool feed_bytes(ConstraintCursor& cursor, std::string_view text) {
  return std::all_of(text.begin(), text.end(), [&](uint8_t byte) { return cursor.advance(byte); });
}

bool accepts(const Constraint& constraint, const Tokenizer& tokenizer, std::string_view text) {
  const auto cursor = constraint.start();
  return feed_bytes(*cursor, text) && cursor->advance(*tokenizer.eos());
}

std::vector<Token> random_reply(const Constraint& constraint, const Tokenizer& tokenizer,
                                std::mt19937& random) {
  const std::vector<Token>& ends = tokenizer.end_tokens();
  const auto cursor = constraint.start();
  std::vector<Token> reply;
  while (reply.size() < 5000) {
    const std::vector<Token> allowed = tokens_in(cursor->allowed(), tokenizer);
    const Token token = allowed.at(random() % allowed.size());
    if (!cursor->advance(token)) break;
    if (std::find(ends.begin(), ends.end(), token) != ends.end()) return reply;
    reply.push_back(token);
  }
  ADD_FAILURE() << "no end to " << excerpt(tokenizer.decode(reply), 500);
  return reply;
}

testing::AssertionResult mask_matches_trials(ConstraintCursor& cursor, const Tokenizer& tokenizer) {
  const std::vector<Token> allowed = tokens_in(cursor.allowed(), tokenizer);
  auto next = allowed.begin();
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const bool is_in_mask = next != allowed.end() && *next == token;
    if (is_in_mask) ++next;
    if (cursor.advance(token) != is_in_mask) {
      return testing::AssertionFailure() << quote(tokenizer.piece(token))
                                         << (is_in_mask ? " is refused" : " is not in the mask");
    }
    if (is_in_mask) cursor.rewind(1);
  }
  return testing::AssertionSuccess();
}

}  // namespace ternd::test
