#pragma once

#include <cstdint>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

// The Backend's operations that only move values or change them one by one. Pointers are the
// device's.
namespace ternd::cuda {

void compute_angles(Stream& stream, const Step& step, const RopeFrequencies& rope, Rows angles);
void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output);
void add_rows(Stream& stream, std::span<const ProductInput> parts, float scale, Rows output);
void map_values(Stream& stream, Rows input, const ValueMap& map, Rows output);
void convolve_runs(Stream& stream, const Step& step, Rows input, const RunConvolution& convolution,
                   Rows output);
void gather_rows(Stream& stream, Rows from, const int32_t* rows, Rows to);

// Copies 32-bit words with a kernel, so that the copies can be part of a graph whatever their
// addresses and sizes. Copies that follow one another and do not depend on each other share a
// launch.
class WordCopier {
 public:
  struct Range {
    const uint32_t* from;
    uint32_t* to;
    int64_t words;
  };

  explicit WordCopier(Stream& stream) : stream_(stream) {}

  void copy(Buffer from, Buffer to, int64_t bytes);

 private:
  static constexpr int kMostRanges = 32;

  Stream& stream_;
  int64_t launch_ = -1;  // the stream's count after the latest launch of copies
  Range* ranges_ = nullptr;
  int count_ = 0;
};

}  // namespace ternd::cuda
