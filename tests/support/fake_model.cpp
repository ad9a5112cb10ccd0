#include "tests/support/fake_model.h"

#include <algorithm>
#include <bit>

#include "engine/cache/page_key.h"
#include "engine/interface/page_store.h"
#include "kernels/check.h"

namespace ternd::test {
namespace {

constexpr uint64_t kTokenBits = 0xffff;

bool is_allowed(const SampleRequest& request, Token token) {
  if (request.allowed.empty()) return true;
  const size_t word = token / 64;
  return word < request.allowed.size() && (request.allowed[word] >> token % 64 & 1) != 0;
}

}  // namespace

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (std::rotl(hash, 23) ^ (value + 1)) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

float fake_row(const MediaSpan& span, int row) {
  return static_cast<float>(1 + (mix(mix(span.digest.front(), span.digest.back()), row) >> 42));
}

uint64_t fake_sight(float row, float last_row, bool joins_media) {
  return mix(std::bit_cast<uint32_t>(row), joins_media ? std::bit_cast<uint32_t>(last_row) : 0);
}

uint64_t FakeModel::slot_for(Token token, uint64_t sight) const {
  return (mix(hash_ ^ sight, token) & ~kTokenBits) | static_cast<uint64_t>(token);
}

void FakeModel::read(uint64_t slot) {
  hash_ = mix(hash_, slot);
  recent_[length_++ % kCopyDistance] = static_cast<Token>(slot & kTokenBits);
}

SampledToken FakeModel::sample(const SampleRequest& request) const {
  uint64_t draw = mix(mix(hash_, request.seed), request.position);
  for (const LogitAdjustment& adjustment : request.adjustments) {
    TERND_CHECK(adjustment.token < vocabulary_);
    draw = mix(mix(draw, adjustment.token), std::bit_cast<uint32_t>(adjustment.offset));
  }
  for (const uint64_t word : request.allowed) draw = mix(draw, word);
  const bool copies =
      length_ >= kCopyDistance && static_cast<double>(mix(draw, 0) % 1000) < 1000 * copy_rate_;
  auto token = static_cast<Token>((copies ? recent_[length_ % kCopyDistance] : draw) % vocabulary_);
  while (!is_allowed(request, token)) token = (token + 1) % vocabulary_;
  return {.token = request.forced.value_or(token),
          .logprob = request.top_logprobs ? -static_cast<float>(hash_ % 1000003) : 0};
}

FakePool::FakePool(const RunnerLimits& limits, double copy_rate, PageStore* store)
    : limits_(limits),
      store_(store),
      copy_rate_(copy_rate),
      pages_(limits.pages + limits.host_pages) {}

void FakePool::copy(std::span<const PageCopy> copies) {
  for (const PageCopy& copy : copies) {
    TERND_CHECK(copy.from < limits_.pages || copy.to < limits_.pages);
    std::ranges::copy(bytes_of(copy.from), bytes_of(copy.to).begin());
  }
}

std::span<std::byte> FakePool::bytes_of(PageId page) {
  const int slot = page - limits_.pages - limits_.host_pages;
  return slot >= 0 ? store_->slot(slot) : std::as_writable_bytes(std::span(pages_.at(page)));
}

PageId FakePool::window_page(const Segment& segment, Position row, int part) const {
  const int index = (row / kPageTokens - segment.first_window_page) * limits_.window_pages + part;
  TERND_CHECK(index >= 0 && index < std::ssize(segment.window));
  TERND_CHECK(segment.window[index] < limits_.pages);
  return segment.window[index];
}

uint64_t FakePool::sight_at(const Segment& segment, Position row) const {
  const std::span<const MediaSpan> spans = spans_from(segment.media, row);
  if (spans.empty() || spans.front().first > row) return 0;
  const MediaSpan& span = spans.front();
  const Position first = std::max(segment.first, span.first);
  const Position end = segment.first + static_cast<Position>(segment.tokens.size());
  TERND_CHECK(std::ssize(segment.media_rows) ==
              (std::min(end, span.end()) - first) * kFakeRowWidth);
  TERND_CHECK(!limits_.joins_media || (segment.first == span.first && end == span.end()));
  return fake_sight(segment.media_rows[(row - first) * kFakeRowWidth], segment.media_rows.back(),
                    limits_.joins_media);
}

FakeModel FakePool::resume(const Segment& segment, Position state_at) const {
  const Position end = segment.first + static_cast<Position>(segment.tokens.size());
  TERND_CHECK(segment.first < end && end <= limits_.context);
  TERND_CHECK(segment.samples.size() <= segment.tokens.size());
  TERND_CHECK((std::ssize(segment.pages) - limits_.lead_pages) * kPageTokens >= end);
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  TERND_CHECK(std::ssize(segment.tail) == limits_.tail_pages);
  for (const std::span<const PageId> pages : {segment.pages, segment.state, segment.tail}) {
    for (const PageId page : pages) TERND_CHECK(page < limits_.pages);
  }

  FakeModel model(limits_.vocabulary, copy_rate_);
  for (Position row = 0; row < segment.first; ++row) {
    const int index = row % kPageTokens;
    const uint64_t slot = pages_.at(segment.pages[limits_.lead_pages + row / kPageTokens])[index];
    for (int part = 0; part < limits_.lead_pages && row < kPageTokens; ++part) {
      model.expect(pages_.at(segment.pages[part])[index], mix(slot, part));
    }
    const bool is_in_last_page = row / kPageTokens == segment.first / kPageTokens;
    for (int part = 0; part < limits_.tail_pages && is_in_last_page; ++part) {
      model.expect(pages_.at(segment.tail[part])[index], mix(slot, ~part));
    }
    for (int part = 0; part < limits_.window_pages && segment.first - row < limits_.window_tokens;
         ++part) {
      model.expect(pages_[window_page(segment, row, part)][index], mix(~slot, part));
    }
    model.read(slot);
    for (int part = 0; part < limits_.state_pages && row + 1 == state_at; ++part) {
      model.expect(pages_.at(segment.state[part])[index], mix(model.hash(), part));
    }
  }
  return model;
}

void FakePool::write_row(const Segment& segment, Position row, FakeModel& model) {
  const Token token = segment.tokens[row - segment.first];
  TERND_CHECK(token >= 0 && token < limits_.vocabulary);
  const int index = row % kPageTokens;
  const uint64_t slot = model.slot_for(token, sight_at(segment, row));
  pages_.at(segment.pages[limits_.lead_pages + row / kPageTokens])[index] = slot;
  for (int part = 0; part < limits_.lead_pages && row < kPageTokens; ++part) {
    pages_.at(segment.pages[part])[index] = mix(slot, part);
  }
  for (int part = 0; part < limits_.tail_pages; ++part) {
    pages_.at(segment.tail[part])[index] = mix(slot, ~part);
  }
  for (int part = 0; part < limits_.window_pages; ++part) {
    pages_[window_page(segment, row, part)][index] = mix(~slot, part);
  }
  model.read(slot);
}

void FakePool::write_state(const Segment& segment, uint64_t hash) {
  for (int part = 0; part < limits_.state_pages; ++part) {
    pages_.at(segment.state[part]).fill(mix(hash, part));
  }
}

}  // namespace ternd::test
