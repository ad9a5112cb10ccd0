#include "kernels/gpu/work_plan.h"

#include <algorithm>
#include <tuple>

#include "kernels/check.h"

namespace ternd::gpu::flash {
namespace {

// Each block gets several tasks, so that the blocks finish at about the same time.
constexpr int kTasksPerBlock = 2;

// Counts the nodes of the tree above so many spans of a level. Even a lone span has a parent.
int count_parents(int level, int top_level, int spans) {
  if (level >= top_level - 1 || spans <= kFanOut) return 1;
  const int parents = divide_up(spans, kFanOut);
  return parents + count_parents(level + 1, top_level, parents);
}

}  // namespace

int WorkPlan::Piece::longest_span(int level) const {
  return level == top_level ? tiles() : std::min(tiles(), span_tiles(level));
}

int WorkPlan::Piece::spans(int level) const { return divide_up(tiles(), longest_span(level)); }

int WorkPlan::most_spills(int rows, int runs) {
  return std::min(rows - runs, rows / kPageTokens + runs);
}

void WorkPlan::make(const Batch& batch, const Resources& resources) {
  pieces_.clear();
  rows_.clear();
  tasks_.clear();
  spills_ = partials_ = arrivals_ = 0;
  for (const Batch::Run& run : batch.runs) add_run(batch, run, resources);
  TERND_CHECK(rows_.size() == batch.positions.size());

  int64_t work = 0;
  for (const Piece& piece : pieces_) {
    work +=
        int64_t{piece.tiles()} * divide_up(piece.rows * resources.group, resources.task_queries);
  }
  const int64_t longest = std::max<int64_t>(1, work / kTasksPerBlock / resources.blocks);
  for (const Piece& piece : pieces_) {
    const int64_t spare_spans =
        resources.spare_partials / std::ssize(pieces_) / piece.rows / resources.group;
    int level = piece.top_level;
    while (piece.longest_span(level) > longest && piece.spans(level - 1) <= 1 + spare_spans)
      --level;
    add_tasks(piece, level, resources);
  }
  std::sort(tasks_.begin(), tasks_.end(), [](const Task& a, const Task& b) {
    return std::tuple(b.end_tile - b.first_tile, b.queries, a.first_tile, a.first_query) <
           std::tuple(a.end_tile - a.first_tile, a.queries, b.first_tile, b.first_query);
  });
  for (Task& task : tasks_) task.list_length = static_cast<int>(tasks_.size());
}

void WorkPlan::add_run(const Batch& batch, const Batch::Run& run, const Resources& resources) {
  if (run.rows == 0) return;
  const AttentionRule rule{resources.window, resources.sees_joined_rows};
  const int table =
      resources.has_window_pages ? run.window_table : batch.page_tables[run.first_row];
  TERND_CHECK(run.first_row == std::ssize(rows_));
  const int end = run.first_row + run.rows;
  const int first_spill = spills_;
  for (int first = run.first_row; first < end; first += pieces_.back().rows) {
    const Position position = batch.positions[first];
    const int rows = std::min(end - first, kPageTokens - position % kPageTokens);
    const bool is_last = first + rows == end;
    const int spill = is_last ? kNotSpilled : spills_++;
    const int tail_slots =
        is_last && first > run.first_row ? batch.positions[run.first_row] % kPageTokens : 0;
    pieces_.push_back({first, rows, rule.first_seen(batch, first) / kPageTokens,
                       rule.last_seen(batch, first + rows - 1) / kPageTokens + 1,
                       rule.window > 0 ? 1 : resources.top_level});
    for (int i = 0; i < rows; ++i) {
      rows_.push_back({.place = {position + i, table, run.precise_table, spill},
                       .tail_spill = first_spill,
                       .tail_end = i == rows - 1 ? tail_slots : std::min(i + 1, tail_slots),
                       .first_seen = rule.first_seen(batch, first + i),
                       .last_seen = rule.last_seen(batch, first + i)});
    }
  }
}

void WorkPlan::add_tasks(const Piece& piece, int level, const Resources& resources) {
  const int group = resources.group;
  const int queries = piece.rows * group;
  const int tiles = piece.longest_span(level);
  const int spans = piece.spans(level);
  for (int query = 0; query < queries; query += resources.task_queries) {
    const int count = std::min(resources.task_queries, queries - query);
    const RowPlan& last_row = rows_[piece.first_row + (query + count - 1) / group];
    for (int span = 0; span < spans; ++span) {
      tasks_.push_back(
          {.place = rows_[piece.first_row + query / group].place,
           .first_query = piece.first_row * group + query,
           .queries = count,
           .first_tile = piece.first_tile() + span * tiles,
           .end_tile = piece.first_tile() + std::min((span + 1) * tiles, piece.tiles()),
           .first_page = piece.first_page,
           .end_page = piece.end_page,
           .last_seen = last_row.last_seen,
           .level = level,
           .top_level = piece.top_level,
           .span = span,
           .spans = spans,
           .first_partial = partials_ + span * queries + query,
           .partial_stride = queries,
           .first_arrival = arrivals_});
    }
    arrivals_ += count_parents(level, piece.top_level, spans);
  }
  partials_ += spans * queries;
}

}  // namespace ternd::gpu::flash
