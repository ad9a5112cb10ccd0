#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace ternd {

// Lines up rows of equally many cells. The first `text_columns` are set to the left, and the rest
// to the right.
std::string aligned_table(const std::vector<std::vector<std::string>>& rows, size_t text_columns);

}  // namespace ternd
