#pragma once

#include <cstdint>
#include <vector>

#include "engine/interface/runner.h"
#include "engine/model/weights.h"

namespace ternd {

// A drafter's output head, which scores only a part of the vocabulary for each row. All other
// logits are minus infinity, whatever parts the other rows have.
class DraftHead {
 public:
  static constexpr int kMostRows = 32;  // that are scored at once

  static int64_t scratch_bytes(int vocabulary);

  DraftHead(const Weight& output, Backend& backend);

  // These two list a pass's sampled rows. A part must last until the pass has been submitted.
  void clear() { parts_.clear(); }
  void add_rows(int count, const ScoredTokens& scored);

  // Fills in the logits of the rows from `first` on.
  void score(const ProductInput& input, int first, Rows logits) const;

  // Adds matrix * input to the logits of one row, over that row's part.
  void add_product(const Matrix& matrix, Rows input, int row, Rows logits) const;

 private:
  struct Activations {
    Rows leading;  // the logits of the vocabulary's start
    Rows banned;   // one row of minus infinity
  };

  template <typename Allocate>
  static Activations lay_out(int vocabulary, const Allocate& allocate);

  Weight output_;
  int vocabulary_;
  Backend& backend_;
  Activations scratch_;
  std::vector<ScoredTokens> parts_;  // for each row; here, `leading` is never 0
};

}  // namespace ternd
