#include "kernels/cpu/encoder.h"

#include <algorithm>
#include <cmath>

#include "kernels/check.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

// Each block of an input's queries packs the head's keys anew, which so many make negligible.
constexpr int kBlockQueries = 258;

void apply_tanh(float* values, int count) {
  for (float& value : std::span(values, count)) value = std::tanh(value);
}

}  // namespace

// Calls body(row, its values).
template <typename Body>
void EncoderOperations::for_each_row(Rows rows, const Body& body) {
  constexpr int kTaskRows = 16;
  TERND_CHECK(rows.width % Backend::kEncoderWidthMultiple == 0);
  pool_.for_each(divide_up(rows.count, kTaskRows), [&](int task, int /*thread*/) {
    for (int row = task * kTaskRows; row < std::min((task + 1) * kTaskRows, rows.count); ++row) {
      body(row, row_of(rows, row).data());
    }
  });
}

void EncoderOperations::add_table_rows(Rows table, std::span<const int32_t> indices, Rows output) {
  for_each_row(output, [&](int row, float* values) {
    TERND_CHECK(indices[row] >= 0 && indices[row] < table.count);
    for (const float term : row_of(table, indices[row])) *values++ += term;
  });
}

void EncoderOperations::normalise(Rows rows, const LayerNorm& norm) {
  for_each_row(rows, [&](int /*row*/, float* values) {
    kernels_.layer_norm(values, rows.width, address<float>(norm.weights),
                        address<float>(norm.biases), norm.epsilon);
  });
}

EncoderOperations::Activate EncoderOperations::kernel_of(Activation activation) const {
  if (activation == Activation::kGeluTanh) return kernels_.gelu_tanh;
  return activation == Activation::kGelu ? kernels_.gelu : apply_tanh;
}

void EncoderOperations::activate(Rows rows, Activation activation) {
  const Activate kernel = kernel_of(activation);
  for_each_row(rows, [&](int /*row*/, float* values) { kernel(values, rows.width); });
}

void EncoderOperations::attend_within_runs(const Batch& batch, const EncoderHeads& heads,
                                           Rows output) {
  blocks_.clear();
  int longest = 0;
  for (const Batch::Run& run : batch.runs) {
    longest = std::max(longest, run.rows);
    for (int first = 0; first < run.rows; first += kBlockQueries) blocks_.push_back({&run, first});
  }
  const int64_t floats = kernels_.workspace_floats(heads.head_size, longest);
  auto* const workspaces = workspaces_.reserve<float>(floats * pool_.threads());
  const int head_count = output.width / heads.head_size;
  pool_.for_each(static_cast<int>(blocks_.size()) * head_count, [&](int task, int thread) {
    const QueryBlock& block = blocks_[task / head_count];
    const auto place = [&](Rows rows, int row) {
      return &row_of(rows, block.run->first_row + row)[task % head_count * heads.head_size];
    };
    kernels_.attend({.queries = place(heads.queries, block.first),
                     .keys = place(heads.keys, 0),
                     .values = place(heads.values, 0),
                     .outputs = place(output, block.first),
                     .stride = output.width,
                     .size = heads.head_size,
                     .query_count = std::min(kBlockQueries, block.run->rows - block.first),
                     .key_count = block.run->rows,
                     .workspace = workspaces + thread * floats});
  });
}

void EncoderOperations::average_runs(const Batch& batch, Rows from, Rows to) {
  pool_.for_each(to.count, [&](int index, int /*thread*/) {
    const Batch::Run& run = batch.runs[index];
    const std::span<float> mean = row_of(to, index);
    std::ranges::fill(mean, 0.0F);
    for (int row = run.first_row; row < run.first_row + run.rows; ++row) {
      const float* values = row_of(from, row).data();
      for (float& sum : mean) sum += *values++;
    }
    for (float& sum : mean) sum /= static_cast<float>(run.rows);
  });
}

void EncoderOperations::normalise_and_rotate(Rows rows, int head_size, std::optional<Norm> norm,
                                             std::optional<Rows> angles) {
  for_each_row(rows, [&](int row, float* values) {
    for (float* head = values; head < values + rows.width; head += head_size) {
      if (norm) {
        reference::rms_norm(std::span(head, head_size), address<float>(norm->weights),
                            norm->epsilon, head);
      }
      if (angles) reference::rotate(head, row_of(*angles, row), false);
    }
  });
}

// Each task reads all of a head's keys, so it takes as many queries as stay in L2, unless that
// would leave threads idle.
void EncoderOperations::attend_to_all(const EncoderHeads& heads, Rows output) {
  constexpr int kMostTiles = 6;
  TERND_CHECK(heads.head_size % Backend::kTowerHeadMultiple == 0);
  const int head_count = output.width / heads.head_size;
  const int tiles = divide_up(output.count, kTowerTileQueries);
  const int least_blocks = divide_up(2 * pool_.threads(), head_count);
  const int block =
      kTowerTileQueries * divide_up(tiles, std::max(divide_up(tiles, kMostTiles), least_blocks));
  const int blocks = divide_up(output.count, block);
  const int64_t floats = tower_workspace_floats(heads.head_size, block);
  auto* const workspaces = workspaces_.reserve<float>(floats * pool_.threads());
  pool_.for_each(head_count * blocks, [&](int task, int thread) {
    const int first = task % blocks * block;
    const int column = task / blocks * heads.head_size;
    kernels_.attend_in_blocks({.queries = &row_of(heads.queries, first)[column],
                               .keys = &row_of(heads.keys, 0)[column],
                               .values = &row_of(heads.values, 0)[column],
                               .outputs = &row_of(output, first)[column],
                               .stride = output.width,
                               .size = heads.head_size,
                               .query_count = std::min(block, output.count - first),
                               .key_count = heads.keys.count,
                               .workspace = workspaces + thread * floats});
  });
}

}  // namespace ternd::cpu
