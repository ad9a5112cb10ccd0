#include "kernels/batch.h"

#include <algorithm>

namespace ternd {

void Batch::clear() {
  tokens.clear();
  positions.clear();
  page_tables.clear();
  pages.clear();
  rope_positions.clear();
  joined_ends.clear();
  runs.clear();
  output_rows.clear();
  tentative_rows.clear();
}

void Batch::add_run(Position first, std::span<const Token> run_tokens,
                    std::span<const PageId> page_table, int outputs,
                    std::span<const PageId> state_table) {
  const Run run{static_cast<int>(tokens.size()), static_cast<int>(run_tokens.size()),
                static_cast<int>(pages.size() + page_table.size())};
  for (int i = 0; i < run.rows; ++i) {
    tokens.push_back(run_tokens[i]);
    positions.push_back(first + i);
    rope_positions.push_back({first + i, first + i, first + i});
    joined_ends.push_back(first + i);
    page_tables.push_back(static_cast<int32_t>(pages.size()));
    if (i >= run.rows - outputs) output_rows.push_back(run.first_row + i);
  }
  pages.insert(pages.end(), page_table.begin(), page_table.end());
  pages.insert(pages.end(), state_table.begin(), state_table.end());
  runs.push_back(run);
}

void Batch::add_precise_pages(std::span<const PageId> lead, std::span<const PageId> tail) {
  runs.back().precise_table = static_cast<int>(pages.size());
  pages.insert(pages.end(), lead.begin(), lead.end());
  pages.insert(pages.end(), tail.begin(), tail.end());
}

void Batch::add_window_pages(std::span<const PageId> blocks, int first_page, int block_pages) {
  runs.back().window_table = static_cast<int>(pages.size()) - first_page * block_pages;
  pages.insert(pages.end(), blocks.begin(), blocks.end());
}

void Batch::join_rows(int first_row, int rows) {
  std::fill_n(joined_ends.begin() + first_row, rows, positions[first_row + rows - 1]);
}

void Batch::make_tentative() {
  Run& run = runs.back();
  run.is_tentative = true;
  run.first_tentative = static_cast<int>(tentative_rows.size());
  for (int i = 0; i < run.rows; ++i) tentative_rows.push_back(run.first_row + i);
}

}  // namespace ternd
