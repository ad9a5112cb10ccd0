#pragma once

#include <array>
#include <vector>

#include "engine/interface/constraint.h"

namespace ternd::test {

// Allows every token, and then only those below 64 whose remainder by three is that of the sum of
// the output so far, in turn.
class ToyConstraint : public Constraint {
 public:
  static bool allows(std::span<const Token> output, Token token) {
    Token sum = 0;
    for (const Token earlier : output) sum += earlier;
    return output.size() % 2 == 0 || (token < 64 && token % 3 == sum % 3);
  }

  std::unique_ptr<ConstraintCursor> start() const override { return std::make_unique<Cursor>(); }

 private:
  class Cursor : public ConstraintCursor {
   public:
    std::span<const uint64_t> allowed() override {
      if (output_.size() % 2 == 0) return {};
      mask_ = {};
      for (Token token = 0; token < 64; ++token) {
        mask_[0] |= uint64_t{allows(output_, token)} << token;
      }
      return mask_;
    }

    bool advance(Token token) override {
      mask_ = {};
      if (!allows(output_, token)) return false;
      output_.push_back(token);
      return true;
    }

    void rewind(int tokens) override {
      mask_ = {};
      output_.resize(output_.size() - tokens);
    }

   private:
    std::vector<Token> output_;
    std::array<uint64_t, 1> mask_{};  // wiped by every call, so that a stale span shows
  };
};

}  // namespace ternd::test
