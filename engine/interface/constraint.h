#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/types.h"

namespace ternd {

// How far one sequence's output has come through a Constraint. Used by one thread at a time.
class ConstraintCursor {
 public:
  virtual ~ConstraintCursor() = default;

  // Returns a bit mask of the tokens that may come next, in the layout of SampleRequest::allowed.
  // It is empty if every token may, and otherwise has a bit set. Any further call invalidates it.
  virtual std::span<const uint64_t> allowed() = 0;

  // Returns false, and changes nothing, if the token may not come next.
  virtual bool advance(Token token) = 0;

  // Undoes the last `tokens` calls of `advance`; `tokens` is at most kMaxDraftTokens.
  virtual void rewind(int tokens) = 0;
};

// Limits what a request may generate. Sequences on any threads may share one.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // The cursor may not outlive the constraint.
  virtual std::unique_ptr<ConstraintCursor> start() const = 0;
};

}  // namespace ternd
