#pragma once

#include <span>

#include "engine/interface/runner.h"
#include "kernels/backend.h"

namespace ternd {

// Sees the residual stream of a forward pass, for every row of its batch.
class ResidualReader {
 public:
  virtual ~ResidualReader() = default;

  // Is given what enters each of the model's layers in turn, and lastly what leaves the last one,
  // with `layer` one past it. The rows are in the memory of `device`, and change after the call.
  // A step may come in several chunks, and these rows start at its row `first_row`.
  virtual void read_residual(int layer, int first_row, Rows residual, Backend& device) = 0;
};

// Follows a model's steps, for a drafter that works from the model's hidden states.
class StepObserver : public ResidualReader {
 public:
  // Of the layers before the last stage, it may be given only those for which this is true.
  virtual bool reads(int layer) const = 0;

  // Is called after the step's last operation.
  virtual void follow(std::span<const Segment> segments) = 0;

  // Is called by Runner::accept, with the rows that each segment keeps.
  virtual void accept(std::span<const Segment> segments, std::span<const int> rows) = 0;
};

}  // namespace ternd
