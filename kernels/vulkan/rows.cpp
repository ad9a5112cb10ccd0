#include "kernels/vulkan/rows.h"

#include <numeric>

namespace ternd::vulkan {
namespace {

constexpr int kRowThreads = 256;
constexpr int kHeadThreads = 64;

gpu::Extent each_value(const Rows& rows) {
  return {divide_up(rows.width, kRowThreads), rows.count};
}

}  // namespace

shader::NormedRows normed_rows(const Rows& rows, const std::optional<Norm>& norm) {
  return {address(rows), norm ? address(norm->weights) : 0, norm ? norm->epsilon : 0, rows.width};
}

void compute_angles(Stream& stream, const Batch& batch, const RopeFrequencies& rope, Rows angles) {
  const int pairs = angles.width / 2;
  stream.launch({kAnglesShader, kHeadThreads}, {divide_up(pairs, kHeadThreads), angles.count},
                shader::Angles{stream.stage(batch.rope_positions), address(rope.frequencies),
                               address(rope.axes), address(angles), pairs, rope.magnitude});
}

void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output) {
  Address to = address(output);
  Order order = Order::kAfter;
  for (const ProductInput& part : parts) {
    stream.launch({kSumRowsShader, kRowThreads}, {output.count},
                  shader::RowSum{normed_rows(part.rows, part.norm), {}, to, output.width, 1},
                  std::exchange(order, Order::kBeside));
    to += part.rows.width * sizeof(float);
  }
}

void add_rows(Stream& stream, std::span<const ProductInput> parts, float scale, Rows output) {
  TERND_CHECK(parts.size() <= 2);
  const auto part = [&](size_t index) {
    return index < parts.size() ? normed_rows(parts[index].rows, parts[index].norm)
                                : shader::NormedRows{.width = output.width};
  };
  stream.launch({kSumRowsShader, kRowThreads}, {output.count},
                shader::RowSum{part(0), part(1), address(output), output.width, scale});
}

void map_values(Stream& stream, Rows input, const ValueMap& map, Rows output) {
  stream.launch(
      {kMapValuesShader, kRowThreads, {map.activation ? static_cast<int>(*map.activation) : -1}},
      each_value(output),
      shader::ValueMapping{
          .inputs = address(input),
          .factors = map.factors ? address(map.factors) + map.first_factor * sizeof(float) : 0,
          .outputs = address(output),
          .width = output.width,
          .factor_stride = map.factors ? map.factors->width : 0,
          .input_scale = map.input_scale,
          .lowest = map.lowest,
          .highest = map.highest,
          .scale = map.scale});
}

void select_rows(Stream& stream, Rows from, std::span<const int32_t> indices, bool accumulates,
                 Rows to) {
  stream.launch({kSelectRowsShader, kRowThreads, {0}}, each_value(to),
                shader::RowSelection{address(from), stream.stage(indices), address(to), to.width,
                                     accumulates ? 1 : 0});
}

void average_runs(Stream& stream, const Batch& batch, Rows from, Rows to) {
  std::vector<std::array<int32_t, 2>> runs;
  for (const Batch::Run& run : batch.runs) runs.push_back({run.first_row, run.rows});
  stream.launch({kSelectRowsShader, kRowThreads, {1}},
                each_value(to.slice(0, static_cast<int>(runs.size()))),
                shader::RowSelection{address(from), stream.stage(runs), address(to), to.width, 0});
}

void normalise(Stream& stream, Rows rows, const LayerNorm& norm) {
  stream.launch(
      {kLayerNormShader, kRowThreads}, {rows.count},
      shader::RowNorm{normed_rows(rows, Norm{norm.weights, norm.epsilon}), address(norm.biases)});
}

void normalise_and_rotate(Stream& stream, Rows rows, int head_size, const std::optional<Norm>& norm,
                          const std::optional<Rows>& angles) {
  shader::RowNorm parameters{normed_rows(rows, norm), address(angles)};
  parameters.source.width = head_size;
  stream.launch({kRotateHeadsShader, kHeadThreads}, {rows.width / head_size, rows.count},
                parameters);
}

void convolve_runs(Stream& stream, const Batch& batch, Rows input,
                   const RunConvolution& convolution, Rows output) {
  std::vector<int32_t> earlier_rows(batch.tokens.size());
  for (const Batch::Run& run : batch.runs) {
    std::iota(earlier_rows.begin() + run.first_row, earlier_rows.begin() + run.first_row + run.rows,
              0);
  }
  stream.launch({kConvolveRunsShader, kRowThreads}, each_value(output),
                shader::Convolution{.inputs = address(input),
                                    .base = address(convolution.base),
                                    .offsets = address(convolution.offsets) +
                                               convolution.first_offset * sizeof(float),
                                    .earlier_rows = stream.stage(earlier_rows),
                                    .outputs = address(output),
                                    .width = output.width,
                                    .offset_stride = convolution.offsets.width,
                                    .taps = convolution.taps,
                                    .group = convolution.group,
                                    .accumulates = convolution.accumulate ? 1 : 0});
}

}  // namespace ternd::vulkan
