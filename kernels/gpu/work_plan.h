#pragma once

#include <cstdint>
#include <vector>

#include "kernels/backend.h"

// A query meets its keys in tiles at fixed positions, and the tiles' results are merged in a fixed
// tree: kFanOut tiles in order make a span of level 1, kFanOut of those one of level 2, and all of
// those the span of kTopLevel. A block takes a span of any level and merge.cuh completes the
// tree, so the level changes the time taken and none of the bits.
//
// With a window the tree is flat: all the tiles in order make the span of level 1. A tile in which
// a query sees nothing changes none of its bits, so such a list may start and end anywhere.
namespace ternd::gpu::flash {

inline constexpr int kTileTokens = 256;
inline constexpr int kFanOut = 8;
inline constexpr int kTopLevel = 3;

// The most queries in a task. A wide task reads the keys and values half as often, and takes the
// registers and the shared memory of two narrow ones.
inline constexpr int kNarrowTask = 32;
inline constexpr int kWideTask = 64;
inline constexpr int kLargeHeadTask = 16;  // for heads beyond kMaxOrdinaryHeadSize

// The tiles in a span of a level below kTopLevel.
constexpr int span_tiles(int level) {
  return level == 0 ? 1 : level == 1 ? kFanOut : kFanOut * kFanOut;
}

// A query reads its own page of a turbo cache from a precise copy. The copy of a run's last page is
// in the sequence's tail, and the copies of its earlier pages are spilled to scratch memory.
inline constexpr int kNotSpilled = -1;

// Where a row finds its pages.
struct Place {
  Position position;
  int page_table;  // or the run's window table
  int precise_table;
  int spill;
};

// The queries of one key head are numbered row * group + member, and each key head has its own
// partial results, numbered from 0.
struct RowPlan {
  Place place;
  // A run that leaves its page overwrites the tail, which its first rows still need. So a row first
  // moves the slots from its own to `tail_end` into that spill.
  int tail_spill;
  int tail_end;
  Position first_seen;
  Position last_seen;
};

// Queries whose rows are in one page, against one span. It stands for a task of each key head.
struct Task {
  Place place;  // of the first query
  int first_query;
  int queries;
  int first_tile;
  int end_tile;
  int first_page;  // no other pages may be read, and some of these may be hidden from every query
  int end_page;
  Position last_seen;  // by the last query
  int level;
  int top_level;  // whose span joins any number of those below it
  int span;       // among the `spans` of its level that these queries have
  int spans;
  int first_partial;
  int partial_stride;  // from span to span
  int first_arrival;   // these queries' counters: one for each parent in their tree, level by level
  int list_length;
};

// What a plan depends on, beside its batch.
struct Resources {
  int group = 0;
  int blocks = 0;          // for each key head
  int spare_partials = 0;  // for each key head, beyond the one that every query has
  int task_queries = kNarrowTask;
  int window = 0;  // these two are an AttentionRule's
  bool sees_joined_rows = false;
  bool has_window_pages = false;
  int top_level = kTopLevel;  // a lower tree has fewer spans open at once

  bool operator==(const Resources&) const = default;
};

// Cuts a step into enough tasks to keep the blocks evenly busy, as far as there is room for their
// results.
class WorkPlan {
 public:
  static int most_spills(int rows, int runs);

  void make(const Batch& batch, const Resources& resources);

  const std::vector<RowPlan>& rows() const { return rows_; }
  const std::vector<Task>& tasks() const { return tasks_; }  // the longest first
  int arrivals() const { return arrivals_; }                 // counters for each key head

 private:
  // The rows of one run that fall in one page.
  struct Piece {
    int first_row;
    int rows;
    int first_page;
    int end_page;
    int top_level;

    int first_tile() const { return first_page * kPageTokens / kTileTokens; }
    int tiles() const { return divide_up(end_page * kPageTokens, kTileTokens) - first_tile(); }
    int spans(int level) const;
    int longest_span(int level) const;
  };

  void add_run(const Batch& batch, const Batch::Run& run, const Resources& resources);
  void add_tasks(const Piece& piece, int level, const Resources& resources);

  std::vector<Piece> pieces_;
  std::vector<RowPlan> rows_;
  std::vector<Task> tasks_;
  int spills_ = 0;
  int partials_ = 0;
  int arrivals_ = 0;
};

}  // namespace ternd::gpu::flash
