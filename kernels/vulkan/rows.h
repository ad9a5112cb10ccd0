#pragma once

#include <optional>
#include <span>

#include "kernels/vulkan/stream.h"

// The Backend's operations on rows that need neither weights nor pages. Each is one launch.
namespace ternd::vulkan {

shader::NormedRows normed_rows(const Rows& rows, const std::optional<Norm>& norm);

void compute_angles(Stream& stream, const Batch& batch, const RopeFrequencies& rope, Rows angles);
void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output);
void add_rows(Stream& stream, std::span<const ProductInput> parts, float scale, Rows output);
void map_values(Stream& stream, Rows input, const ValueMap& map, Rows output);
void select_rows(Stream& stream, Rows from, std::span<const int32_t> indices, bool accumulates,
                 Rows to);
void average_runs(Stream& stream, const Batch& batch, Rows from, Rows to);
void normalise(Stream& stream, Rows rows, const LayerNorm& norm);
void normalise_and_rotate(Stream& stream, Rows rows, int head_size, const std::optional<Norm>& norm,
                          const std::optional<Rows>& angles);
void convolve_runs(Stream& stream, const Batch& batch, Rows input,
                   const RunConvolution& convolution, Rows output);

}  // namespace ternd::vulkan
