#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kv_layout.h"
#include "kernels/types.h"

namespace ternd {

// What RoPE turns a row by, along each of three axes. They differ only in a picture's rows.
using RopePosition = std::array<Position, 3>;

// A step's rows as flat arrays. Rows of one sequence are consecutive and form a run.
struct Batch {
  struct Run {
    int first_row = 0;
    int rows = 0;
    int state_table = 0;        // where the pages of its recurrent state start in `pages`
    int precise_table = 0;      // where its lead pages are in `pages`; its tail pages follow
    bool is_tentative = false;  // some of its rows may be taken back
    int first_tentative = 0;    // if so, where its rows start in `tentative_rows`
    // Where its window's blocks would start in `pages` if none were gone, so it may be negative.
    int window_table = 0;
  };

  std::vector<Token> tokens;         // [rows]
  std::vector<Position> positions;   // [rows]
  std::vector<int32_t> page_tables;  // [rows]: where the row's sequence starts in `pages`
  std::vector<PageId> pages;
  std::vector<RopePosition> rope_positions;  // [rows]: at first, the position three times
  // [rows]: the last position of the rows that it is joined with, or else its own position.
  std::vector<Position> joined_ends;
  std::vector<Run> runs;
  std::vector<int32_t> output_rows;     // the rows that get logits, ascending
  std::vector<int32_t> tentative_rows;  // the rows of the tentative runs, ascending

  void clear();

  // Appends a sequence's tokens from position `first` on. The last `outputs` of them get logits.
  void add_run(Position first, std::span<const Token> run_tokens,
               std::span<const PageId> page_table, int outputs,
               std::span<const PageId> state_table = {});

  // Gives the last run the pages that a turbo cache needs.
  void add_precise_pages(std::span<const PageId> lead, std::span<const PageId> tail);

  // Gives the last run its window's blocks of `block_pages` pages, from that of page `first_page`.
  void add_window_pages(std::span<const PageId> blocks, int first_page, int block_pages);

  // Lets these consecutive rows of one run see each other, in the layers that allow it.
  void join_rows(int first_row, int rows);

  // Marks the last run as tentative. It may have at most kMaxDraftTokens + 1 rows.
  void make_tentative();

  // The page that holds a layer's keys and values for the index'th kPageTokens tokens of a run.
  PageId page_of(const Run& run, WindowPage window, int index) const {
    if (window.count == 0) return pages[page_tables[run.first_row] + index];
    return pages[run.window_table + index * window.count + window.index];
  }
};

}  // namespace ternd
