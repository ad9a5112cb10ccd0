#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd {

// A token of text that a constraint dictates. The model may still spell that text otherwise.
struct DictatedToken {
  Token token = 0;
  bool has_chosen_space = false;  // white space in it or just before it is a guess
};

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

  // The text that must come next, but for its white space, as the model would tokenize it. It
  // serves only for drafts, and may be cut short or empty.
  virtual std::vector<DictatedToken> dictated() { return {}; }
};

// Limits what a request may generate. Sequences on any threads may share one.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // The cursor may not outlive the constraint.
  virtual std::unique_ptr<ConstraintCursor> start() const = 0;
};

}  // namespace ternd
