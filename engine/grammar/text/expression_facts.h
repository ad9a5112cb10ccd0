#pragma once

#include <cstdint>
#include <vector>

#include "engine/grammar/text/expressions.h"

namespace ternd::grammar {

// What is known of the expressions of a grammar, which has no anchors or look-aheads. All its rules
// must be defined; other expressions may still be added.
class ExpressionFacts {
 public:
  // The size of what is recursive, or has a count that is better counted than written out.
  static constexpr int64_t kIrregular = int64_t{1} << 30;

  explicit ExpressionFacts(const Expressions& pool);

  bool may_be_empty(ExprId id) { return facts(id).may_be_empty; }

  // Its size with every rule and repetition in it written out.
  int64_t size(ExprId id) { return facts(id).size; }

  // The sum of all expressions' own sizes.
  int64_t source_size() const { return source_size_; }

 private:
  struct Facts {
    int64_t size = kIrregular;
    bool may_be_empty = false;
  };

  const Facts& facts(ExprId id);
  int64_t size_from_children(const Expr& expr) const;

  const Expressions& pool_;
  std::vector<Facts> facts_;
  int64_t source_size_ = 0;
};

}  // namespace ternd::grammar
