#include "engine/model/segment_batch.h"

#include <algorithm>

#include "engine/model/device_pages.h"

namespace ternd {
namespace {

void follow_grids(const Segment& segment, std::span<RopePosition> rows) {
  auto span = segment.media.begin();
  int skipped = 0;  // by the pictures before that one
  Position position = segment.first;
  for (RopePosition& row : rows) {
    for (; span != segment.media.end() && span->end() <= position; ++span) {
      skipped += span->rows - std::max(span->columns, span->rows / span->columns);
    }
    if (span == segment.media.end() || position < span->first) {
      row.fill(position - skipped);
    } else {
      const Position start = span->first - skipped;
      const int index = position - span->first;
      row = {start, start + index / span->columns, start + index % span->columns};
    }
    ++position;
  }
}

}  // namespace

void add_segment(const Segment& segment, const SegmentRules& rules, int outputs, Batch& batch) {
  const std::span<const PageId> pages = token_pages(segment, rules.lead_pages);
  batch.add_run(segment.first, segment.tokens, pages, outputs, segment.state);
  batch.add_precise_pages(segment.pages.first(rules.lead_pages), segment.tail);
  const int64_t window_ids = (std::ssize(pages) - segment.first_window_page) * rules.window_pages;
  TERND_CHECK(window_ids >= 0 && window_ids <= std::ssize(segment.window));
  batch.add_window_pages(segment.window.first(window_ids), segment.first_window_page,
                         rules.window_pages);
  if (rules.follows_grids && !segment.media.empty()) {
    follow_grids(segment, std::span(batch.rope_positions).last(segment.tokens.size()));
  }
}

}  // namespace ternd
