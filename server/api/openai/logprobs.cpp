#include "server/api/openai/logprobs.h"

#include <fmt/core.h>

#include <boost/json/value.hpp>

#include "engine/base/utf8.h"
#include "server/reply/text/text_decoder.h"

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

// JSON has no infinity, and this is what OpenAI sends in its place.
double finite(float logprob) {
  constexpr float kImpossible = -9999;
  return logprob > kImpossible ? logprob : kImpossible;
}

// A piece that is not whole characters is spelled \xe2\x82, after `escape_prefix`.
std::string spelling(std::string_view piece, std::string_view escape_prefix) {
  if (is_valid_utf8(piece)) return std::string(piece);
  std::string text(escape_prefix);
  for (const char byte : piece) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::span<const TokenLogprob> likeliest(const SampledToken& sample) {
  return std::span(sample.top).first(sample.top_count);
}

json::object chat_entry(Token token, float logprob, const Tokenizer& tokenizer) {
  json::array bytes;
  for (const char byte : generated_bytes(tokenizer, token)) {
    bytes.emplace_back(static_cast<unsigned char>(byte));
  }
  return {{"id", token},
          {"token", spelling(tokenizer.piece(token), "")},
          {"logprob", finite(logprob)},
          {"bytes", std::move(bytes)}};
}

std::string text_spelling(Token token, const Tokenizer& tokenizer) {
  return spelling(tokenizer.piece(token), "bytes:");
}

// The chosen token is always listed. Of tokens with the same spelling, the likeliest stays.
json::object text_alternatives(const SampledToken& sample, const Tokenizer& tokenizer) {
  json::object alternatives;
  for (const TokenLogprob& entry : likeliest(sample)) {
    alternatives.emplace(text_spelling(entry.token, tokenizer), finite(entry.logprob));
  }
  alternatives.emplace(text_spelling(sample.token, tokenizer), finite(sample.logprob));
  return alternatives;
}

}  // namespace

json::object chat_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer) {
  json::array content;
  for (const ScoredToken& token : tokens) {
    json::array alternatives;
    for (const TokenLogprob& entry : likeliest(token.sample)) {
      alternatives.emplace_back(chat_entry(entry.token, entry.logprob, tokenizer));
    }
    json::object entry = chat_entry(token.sample.token, token.sample.logprob, tokenizer);
    entry["top_logprobs"] = std::move(alternatives);
    content.emplace_back(std::move(entry));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

json::object text_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer) {
  json::array spellings;
  json::array logprobs;
  json::array alternatives;
  json::array offsets;
  for (const ScoredToken& token : tokens) {
    spellings.emplace_back(text_spelling(token.sample.token, tokenizer));
    offsets.emplace_back(token.offset);
    if (token.has_logprob) {
      logprobs.emplace_back(finite(token.sample.logprob));
      alternatives.emplace_back(text_alternatives(token.sample, tokenizer));
    } else {
      logprobs.emplace_back(nullptr);
      alternatives.emplace_back(nullptr);
    }
  }
  return {{"tokens", std::move(spellings)},
          {"token_logprobs", std::move(logprobs)},
          {"top_logprobs", std::move(alternatives)},
          {"text_offset", std::move(offsets)}};
}

}  // namespace ternd::api::openai
