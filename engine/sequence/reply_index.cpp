#include "engine/sequence/reply_index.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr int kReplyOrders[] = {2, 4, 8, 16};  // the lengths of the indexed n-grams
constexpr size_t kEndsPerToken = 8;
constexpr size_t kSmallestChunkTokens = 64;

// A reply is kept with the end of its prompt, by which the start of a later one finds it. Only the
// start of a very long one is kept, which bounds the time that adding it takes.
constexpr int kKeptPromptTokens = 16;
constexpr size_t kLongestKeptReply = size_t{2} * RecentReplies::kChunkTokens;
constexpr int kShortestKeptReply = 4;

constexpr int64_t kScopeBytes = 1024;  // more than its nodes and its list of chunks take

}  // namespace

Token RecentReplies::operator[](int64_t place) const {
  place -= first_;
  if (place < 0 || place / kChunkTokens >= std::ssize(chunks_)) return kGap;
  const std::vector<Token>& tokens = chunks_[place / kChunkTokens].tokens;
  return place % kChunkTokens < std::ssize(tokens) ? tokens[place % kChunkTokens] : kGap;
}

void RecentReplies::search(std::span<const Token> text, CopyTrail& trail) const {
  if (!trail.may_improve()) return;
  hash_endings(text, kReplyOrders, [&](uint64_t hash) {
    int64_t start = first_;
    for (const Chunk& chunk : chunks_) {
      const int end = chunk.ends[hash & (chunk.ends.size() - 1)];
      if (end > 0 && (*this)[start + end] != kGap) trail.consider(*this, text, start + end);
      start += kChunkTokens;
    }
  });
  trail.resume(*this, text, first_ + std::ssize(chunks_) * kChunkTokens);
}

void RecentReplies::add(std::span<const Token> reply) {
  for (const Token token : reply) append(token);
  append(kGap);
}

void RecentReplies::drop_oldest_chunk() {
  chunks_.erase(chunks_.begin());
  first_ += kChunkTokens;
}

int64_t RecentReplies::bytes() const {
  size_t bytes = 0;
  for (const Chunk& chunk : chunks_) {
    bytes += chunk.tokens.capacity() * sizeof(Token) + chunk.ends.capacity() * sizeof(uint16_t);
  }
  return static_cast<int64_t>(bytes);
}

void RecentReplies::append(Token token) {
  if (empty() || chunks_.back().tokens.size() == kChunkTokens) {
    if (chunks_.size() == kMostChunks) drop_oldest_chunk();
    chunks_.emplace_back();
  }
  Chunk& chunk = chunks_.back();
  if (chunk.tokens.size() * kEndsPerToken == chunk.ends.size()) chunk.grow();
  chunk.tokens.push_back(token);
  chunk.index(chunk.tokens.size());
}

void RecentReplies::Chunk::index(size_t end) {
  hash_endings(std::span(tokens).first(end), kReplyOrders,
               [&](uint64_t hash) { ends[hash & (ends.size() - 1)] = static_cast<uint16_t>(end); });
}

void RecentReplies::Chunk::grow() {
  const size_t room = std::max(kSmallestChunkTokens, 2 * tokens.size());
  tokens.reserve(room);
  ends.assign(room * kEndsPerToken, 0);
  for (size_t end = 1; end <= tokens.size(); ++end) index(end);
}

const RecentReplies* ReplyIndex::find(const std::string& scope) const {
  const auto entry = scopes_.find(scope);
  return entry == scopes_.end() ? nullptr : &entry->second.replies;
}

void ReplyIndex::add(const std::string& scope, int account, std::span<const Token> text,
                     int prompt_length) {
  if (most_bytes_ == 0 || std::ssize(text) - prompt_length < kShortestKeptReply) return;
  const auto [entry, is_new] = scopes_.try_emplace(scope);
  Scope& kept = entry->second;
  if (is_new) {
    kept.account = &accounts_[account];
    kept.place = kept.account->scopes.insert(kept.account->scopes.end(), &entry->first);
  }
  kept.account->scopes.splice(kept.account->scopes.end(), kept.account->scopes, kept.place);
  text = text.subspan(std::max(0, prompt_length - kKeptPromptTokens));
  kept.replies.add(text.first(std::min(text.size(), kLongestKeptReply)));
  recount(entry);

  while (bytes_ > most_bytes_) {
    const auto bytes_of = [](const auto& each) { return each.second.bytes; };
    const Account& largest = std::ranges::max_element(accounts_, {}, bytes_of)->second;
    const auto oldest = scopes_.find(*largest.scopes.front());
    oldest->second.replies.drop_oldest_chunk();
    recount(oldest);
  }
}

// This also removes a scope that has become empty.
void ReplyIndex::recount(Scopes::iterator entry) {
  auto& [name, scope] = *entry;
  const int64_t bytes =
      scope.replies.empty() ? 0 : kScopeBytes + std::ssize(name) + scope.replies.bytes();
  bytes_ += bytes - scope.bytes;
  scope.account->bytes += bytes - scope.bytes;
  scope.bytes = bytes;
  if (bytes > 0) return;
  scope.account->scopes.erase(scope.place);
  scopes_.erase(entry);
}

}  // namespace ternd
