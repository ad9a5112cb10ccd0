#include "server/base/text_table.h"

#include <algorithm>

#include "engine/base/utf8.h"

namespace ternd {

std::string aligned_table(const std::vector<std::vector<std::string>>& rows, size_t text_columns) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (const std::vector<std::string>& cells : rows) {
    for (size_t i = 0; i < cells.size(); ++i) {
      widths[i] = std::max(widths[i], utf8_length(cells[i]));
    }
  }
  std::string table;
  for (const std::vector<std::string>& cells : rows) {
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - utf8_length(cells[i]), ' ');
      table += i < text_columns ? cells[i] + padding : padding + cells[i];
      table += i + 1 < cells.size() ? "  " : "\n";
    }
  }
  return table;
}

}  // namespace ternd
