#include "engine/load/input_framer.h"

#include <algorithm>
#include <utility>

#include "engine/base/message.h"

namespace ternd {
namespace {

std::span<const Token> at_most(std::span<const Token> tokens, int64_t count) {
  return tokens.first(std::min(std::ssize(tokens), count));
}

// How many of a query's tokens stay when it shares `room` with a document. The longer one, or else
// the document, gets an odd token.
int64_t kept_of_query(int64_t query, int64_t document, int64_t room) {
  const int64_t half = query > document ? room - room / 2 : room / 2;
  return std::min(query, std::max(half, room - document));
}

}  // namespace

InputFramer::InputFramer(const ModelSpec& model, const gguf::Metadata& metadata,
                         Tokenizer tokenizer, int limit)
    : tokenizer_(std::move(tokenizer)), limit_(limit) {
  size_t overhead = 0;
  if (model.pooling != Pooling::kRank) {
    // Qwen3-Embedding's files may name another end token, or fail to ask for one.
    if (model.architecture == "qwen3") closing_ = tokenizer_.encode("<|endoftext|>");
    if (closing_.size() > 1) closing_.clear();
    overhead = add_special_tokens({}).size();
  } else if (model.is_encoder) {
    overhead = tokenizer_.frame_pair({}, {}).tokens.size();
  } else {
    read_template(metadata);
    overhead = fill_template("", "").size();
  }
  room_ = limit - static_cast<int>(overhead);
  if (room_ < 2) {
    throw SettingError(fmt::format("a context of {} tokens leaves no room for text beside the "
                                   "model's {} tokens of its own; raise ",
                                   limit, overhead) +
                       setting::kContext);
  }
}

void InputFramer::read_template(const gguf::Metadata& metadata) {
  constexpr std::string_view kKey = "tokenizer.chat_template.rerank";
  const std::string text = metadata.string(kKey).value_or("");
  size_t start = 0;
  for (const std::string_view field : {"{query}", "{document}"}) {
    const size_t place = text.find(field, start);
    if (place == std::string::npos) {
      fail("a causal ranker needs {} to hold {{query}} and then {{document}}", kKey);
    }
    template_.push_back(text.substr(start, place - start));
    start = place + field.size();
  }
  template_.push_back(text.substr(start));
  template_end_tokens_ = static_cast<int>(tokenizer_.encode(template_.back()).size());
}

std::vector<Token> InputFramer::encode_plainly(std::string_view text) const {
  return tokenizer_.encode(text, {.parse_special = false});
}

std::vector<Token> InputFramer::add_special_tokens(std::span<const Token> text) const {
  if (closing_.empty()) return tokenizer_.frame(text);
  std::vector<Token> tokens(text.begin(), text.end());
  tokens.push_back(closing_.front());
  return tokens;
}

FramedInput InputFramer::frame(std::string_view text) const {
  const std::vector<Token> tokens = encode_plainly(text);
  return {{add_special_tokens(at_most(tokens, room_))}, std::ssize(tokens) + limit_ - room_};
}

FramedInput InputFramer::frame(std::span<const Token> ids) const {
  const std::span<const Token> kept = at_most(ids, limit_);
  FramedInput framed{{{kept.begin(), kept.end()}}, std::ssize(ids)};
  const std::vector<Token> special = add_special_tokens({});
  if (kept.size() < ids.size() && !special.empty() && ids.back() == special.back()) {
    framed.input.tokens.back() = ids.back();
  }
  return framed;
}

InputFramer::Query InputFramer::query(std::string_view text) const {
  Query query{encode_plainly(text)};
  if (template_.empty()) return query;
  const bool is_long = std::ssize(query.tokens) > limit_;
  query.text = is_long ? tokenizer_.decode(at_most(query.tokens, limit_)) : std::string(text);
  return query;
}

FramedInput InputFramer::frame(const Query& query, std::string_view document) const {
  if (!template_.empty()) return frame_by_template(query, document);
  const std::vector<Token> tokens = encode_plainly(document);
  const int64_t kept = kept_of_query(std::ssize(query.tokens), std::ssize(tokens), room_);
  TokenPair pair =
      tokenizer_.frame_pair(at_most(query.tokens, kept), at_most(tokens, room_ - kept));
  const bool has_two_types = pair.type_0_tokens < pair.tokens.size();
  return {{std::move(pair.tokens), has_two_types ? static_cast<int>(pair.type_0_tokens) : 0},
          std::ssize(query.tokens) + std::ssize(tokens) + limit_ - room_};
}

// The whole prompt is tokenized at once, since a text's first token takes in the space before it.
std::vector<Token> InputFramer::fill_template(std::string_view query,
                                              std::string_view document) const {
  std::string prompt = template_[0];
  const ByteRange first{prompt.size(), prompt.size() + query.size()};
  prompt.append(query).append(template_[1]);
  const ByteRange literal[] = {first, {prompt.size(), prompt.size() + document.size()}};
  prompt.append(document).append(template_[2]);
  return tokenizer_.encode(prompt, {.literal = literal});
}

FramedInput InputFramer::frame_by_template(const Query& query, std::string_view document) const {
  std::vector<Token> tokens = fill_template(query.text, document);
  const int64_t query_tokens = std::ssize(query.tokens);
  const int64_t whole_tokens = std::ssize(tokens) + std::max<int64_t>(0, query_tokens - limit_);
  if (std::ssize(tokens) > limit_) {
    const int64_t document_tokens = whole_tokens - query_tokens - (limit_ - room_);
    const int64_t kept = kept_of_query(query_tokens, document_tokens, room_);
    if (kept < query_tokens) {
      tokens = fill_template(tokenizer_.decode(at_most(query.tokens, kept)), document);
    }
  }
  if (const int64_t excess = std::ssize(tokens) - limit_; excess > 0) {
    const auto document_end = tokens.end() - std::min(template_end_tokens_, limit_);
    tokens.erase(document_end - excess, document_end);
    tokens.shrink_to_fit();
  }
  return {{std::move(tokens)}, whole_tokens};
}

}  // namespace ternd
