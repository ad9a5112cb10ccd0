#include "engine/draft/draft_head.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "engine/model/row_allocator.h"
#include "kernels/check.h"

namespace ternd {
namespace {

Matrix first_rows_of(Matrix matrix, int rows) {
  matrix.rows = rows;
  return matrix;
}

}  // namespace

template <typename Allocate>
DraftHead::Activations DraftHead::lay_out(int vocabulary, const Allocate& allocate) {
  return {.leading = allocate(kMostRows, vocabulary / 2), .banned = allocate(1, vocabulary)};
}

int64_t DraftHead::scratch_bytes(int vocabulary) {
  RowCounter counter;
  lay_out(vocabulary, std::ref(counter));
  return counter.bytes;
}

DraftHead::DraftHead(const Weight& output, Backend& backend)
    : output_(output),
      vocabulary_(output.matrix.rows),
      backend_(backend),
      scratch_(lay_out(vocabulary_, RowAllocator{backend})) {
  backend.upload(scratch_.banned.buffer,
                 std::vector(vocabulary_, -std::numeric_limits<float>::infinity()));
}

// The product of listed rows takes no bias, so a head that has one is never cut.
void DraftHead::add_rows(int count, const ScoredTokens& scored) {
  const bool is_whole = scored.leading == 0 || output_.bias;
  TERND_CHECK(is_whole || (scored.leading <= scratch_.leading.width &&
                           scored.leading % Backend::kUploadRows == 0));
  parts_.insert(parts_.end(), count, is_whole ? ScoredTokens{vocabulary_} : scored);
}

// One product serves the longest start that any of the rows has.
void DraftHead::score(const ProductInput& input, int first, Rows logits) const {
  TERND_CHECK(logits.count <= kMostRows && first + logits.count <= std::ssize(parts_));
  const auto parts = std::span(parts_).subspan(first, logits.count);
  const int longest = std::ranges::max(parts, {}, &ScoredTokens::leading).leading;
  const bool is_whole = longest == vocabulary_;
  const Rows leading = is_whole ? logits : Rows{scratch_.leading.buffer, logits.count, longest};
  backend_.multiply(
      input, std::array{Product{first_rows_of(output_.matrix, longest), leading, output_.bias}});

  for (int row = 0; row < logits.count; ++row) {
    const Rows to = logits.slice(row, 1);
    const int64_t bytes = Rows{{}, 1, parts[row].leading}.bytes();
    if (!is_whole) backend_.copy(leading.slice(row, 1).buffer, to.buffer, bytes);
    if (bytes < to.bytes()) {
      backend_.copy(scratch_.banned.buffer, to.buffer.at(bytes), to.bytes() - bytes);
    }
  }
  // The rows of a block share a list.
  for (int row = 0, end = 0; row < logits.count; row = end) {
    const std::span<const Token> others = parts[row].others;
    const auto shares_list = [&](const ScoredTokens& part) {
      return part.others.data() == others.data() && part.others.size() == others.size();
    };
    while (end < logits.count && shares_list(parts[end])) ++end;
    if (others.empty()) continue;
    backend_.multiply_listed({input.rows.slice(row, end - row), input.norm},
                             {output_.matrix, logits.slice(row, end - row)}, others);
  }
}

void DraftHead::add_product(const Matrix& matrix, Rows input, int row, Rows logits) const {
  const auto [leading, others] = parts_[row];
  const Rows start{logits.buffer, 1, leading};
  backend_.multiply({input}, std::array{Product{first_rows_of(matrix, leading), start, {}, true}});
  if (!others.empty()) backend_.multiply_listed({input}, {matrix, logits, {}, true}, others);
}

}  // namespace ternd
