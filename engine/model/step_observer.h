#pragma once

#include <span>

#include "engine/interface/runner.h"
#include "kernels/backend.h"

namespace ternd {

// Sees the residual stream of a forward pass, for every row of its batch.
class ResidualReader {
 public:
  virtual ~ResidualReader() = default;

  // What enters each of the main device's layers in turn, and lastly what leaves the last one, with
  // `layer` one past it. The rows change after the call.
  virtual void read_residual(int layer, Rows residual) = 0;
};

// What a drafter that works from the target's hidden states is told of the target's steps.
class StepObserver : public ResidualReader {
 public:
  // Comes after the step's last operation.
  virtual void follow(std::span<const Segment> segments) = 0;

  // As Runner::accept.
  virtual void accept(std::span<const Segment> segments, std::span<const int> rows) = 0;
};

}  // namespace ternd
