#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

#include "engine/interface/picture.h"
#include "engine/interface/runner.h"

namespace ternd {

constexpr int pages_for(Position tokens) { return divide_up(tokens, kPageTokens); }
constexpr Position page_start(Position position) { return position / kPageTokens * kPageTokens; }

// The entries of a page table that `length` tokens fill. Lead pages are full when the first page
// is.
constexpr int full_pages(const RunnerLimits& limits, Position length) {
  return length < kPageTokens ? 0 : limits.lead_pages + length / kPageTokens;
}

// The spans that have rows at or after `position`.
inline std::span<const MediaSpan> spans_from(std::span<const MediaSpan> media, Position position) {
  return {std::ranges::upper_bound(media, position, {}, &MediaSpan::end), media.end()};
}

// The last page boundary, at or before `position`, from which a sequence can go on.
inline Position resumable_boundary(std::span<const MediaSpan> media, bool joins_media,
                                   Position position) {
  for (position = page_start(position); joins_media;) {
    const std::span<const MediaSpan> rest = spans_from(media, position);
    if (rest.empty() || rest.front().first >= position) break;
    position = page_start(rest.front().first);
  }
  return position;
}

// What a full page was computed from, besides the pages before it.
struct PageKey {
  std::span<const Token, kPageTokens> tokens;
  std::span<const MediaSpan> media;  // those with rows in the page
};

// The key of a page table's entry. Lead pages have that of the first page.
inline PageKey page_key(const RunnerLimits& limits, std::span<const Token> tokens,
                        std::span<const MediaSpan> media, int index) {
  const Position first = std::max(index - limits.lead_pages, 0) * kPageTokens;
  media = spans_from(media, first);
  const auto later = std::ranges::lower_bound(media, first + kPageTokens, {}, &MediaSpan::first);
  return {tokens.subspan(first).first<kPageTokens>(), {media.begin(), later}};
}

// All that a page's content takes from a span. It has no padding, so its bytes can be hashed.
struct SpanMark {
  explicit SpanMark(const MediaSpan& span)
      : place{span.first, span.rows, span.columns}, digest(span.digest) {}

  bool operator==(const SpanMark&) const = default;
  bool operator<(const SpanMark& other) const {
    return std::tie(place, digest) < std::tie(other.place, other.digest);
  }

  std::array<int32_t, 3> place;
  PictureDigest digest;
};

}  // namespace ternd
