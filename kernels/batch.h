#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd {

// A step's rows as flat arrays. Rows of one sequence are consecutive and form a run.
struct Batch {
  struct Run {
    int first_row = 0;
    int rows = 0;
    int state_table = 0;        // where the pages of its recurrent state start in `pages`
    int precise_table = 0;      // where its lead page is in `pages`; its tail pages follow
    bool is_tentative = false;  // some of its rows may be taken back
    int first_tentative = 0;    // if so, where its rows start in `tentative_rows`
  };

  std::vector<Token> tokens;         // [rows]
  std::vector<Position> positions;   // [rows]
  std::vector<int32_t> page_tables;  // [rows]: where the row's sequence starts in `pages`
  std::vector<PageId> pages;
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

  // Marks the last run as tentative. It may have at most kMaxDraftTokens + 1 rows.
  void make_tentative();
};

}  // namespace ternd
