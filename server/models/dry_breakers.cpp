#include "server/models/dry_breakers.h"

#include <algorithm>
#include <bitset>
#include <string_view>
#include <unordered_map>

#include "engine/base/error.h"

namespace ternd {
namespace {

constexpr size_t kMaxBreakers = 128;
constexpr size_t kMaxBreakerBytes = 40;

// A text that some breaker starts with.
struct BreakerStart {
  bool is_whole = false;
  int endings = -1;  // in DryBreakers::endings, unless no breaker goes on from here
};

class BreakerFinder {
 public:
  explicit BreakerFinder(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // Borrows `text`.
  void add_text(std::string_view text) {
    if (text.empty()) return;
    first_bytes_.set(static_cast<unsigned char>(text[0]));
    starts_[text].is_whole = true;
    for (size_t length = 1; length < text.size(); ++length) {
      int& endings = starts_[text.substr(0, length)].endings;
      if (endings < 0) {
        endings = static_cast<int>(found_.endings.size());
        found_.endings.emplace_back();
      }
      found_.endings[endings].push_back(
          tokenizer_.encode(text.substr(length), {.parse_special = false}));
    }
  }

  DryBreakers find() && {
    found_.is_whole.resize(tokenizer_.size());
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      for (std::string_view rest = tokenizer_.piece(token); !rest.empty(); rest.remove_prefix(1)) {
        if (first_bytes_[static_cast<unsigned char>(rest[0])]) match(token, rest);
      }
    }
    return std::move(found_);
  }

 private:
  // `rest` is an end of the token's text.
  void match(Token token, std::string_view rest) {
    for (size_t length = 1; length <= rest.size(); ++length) {
      const auto place = starts_.find(rest.substr(0, length));
      if (place == starts_.end()) return;
      const BreakerStart& start = place->second;
      if (start.is_whole) found_.is_whole[token] = true;
      if (length == rest.size() && start.endings >= 0) {
        found_.starts.emplace_back(token, start.endings);
      }
    }
  }

  const Tokenizer& tokenizer_;
  std::bitset<256> first_bytes_;
  std::unordered_map<std::string_view, BreakerStart> starts_;
  DryBreakers found_;
};

}  // namespace

void check_dry_breakers(std::span<const std::string> texts) {
  const auto fits = [](const std::string& text) { return text.size() <= kMaxBreakerBytes; };
  if (texts.size() <= kMaxBreakers && std::ranges::all_of(texts, fits)) return;
  fail("may have up to {} strings of {} bytes", kMaxBreakers, kMaxBreakerBytes);
}

std::shared_ptr<const DryBreakers> find_dry_breakers(std::span<const std::string> texts,
                                                     const Tokenizer& tokenizer) {
  BreakerFinder finder(tokenizer);
  for (const std::string& text : texts) finder.add_text(text);
  return std::make_shared<const DryBreakers>(std::move(finder).find());
}

}  // namespace ternd
