#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numeric>

#include "kernels/checks/check.h"
#include "kernels/checks/product_cases.h"
#include "kernels/checks/tools.h"
#include "kernels/half.h"

namespace ternd::checks {
namespace {

// For weights or activations that a device rounds to 16 bits. As integers, their error has a
// standard deviation of 1.3e-5 * sqrt(columns).
float sixteen_bit_tolerance(int columns) {
  return std::max(2e-3F, 1e-4F * std::sqrt(static_cast<float>(columns)));
}

Batch batch_of_runs(std::span<const int> lengths) {
  Batch batch;
  for (const int length : lengths) batch.add_run(0, std::vector<Token>(length), {}, 0);
  return batch;
}

// The CPU's back end shares these two with the scalar one, so they are compared with formulas.
void check_tables_and_means(Backend& device) {
  constexpr int kWidth = 144;
  constexpr int32_t kIndices[] = {2, 0, 2, 1};
  const Values table = random_values(3 * kWidth, 1);
  Values sums = random_values(4 * kWidth, 2);
  const Rows rows = upload_rows(device, sums, kWidth);
  const Rows table_rows = upload_rows(device, table, kWidth);
  const Rows means = allocate_rows(device, 2, kWidth);
  const Batch batch = batch_of_runs(std::array{1, 3});
  device.begin_step(batch);
  device.add_table_rows(table_rows, kIndices, rows);
  device.average_runs(rows, means);

  for (int i = 0; i < 4 * kWidth; ++i) sums[i] += table[kIndices[i / kWidth] * kWidth + i % kWidth];
  expect_same_bits("table rows", download_rows(device, rows), sums);
  Values wanted(sums.begin(), sums.begin() + kWidth);
  for (int k = kWidth; k < 2 * kWidth; ++k) {
    wanted.push_back((sums[k] + sums[k + kWidth] + sums[k + 2 * kWidth]) / 3);
  }
  expect_close("means", download_rows(device, means), wanted, kFloatTolerance);
}

// One row is far from zero, and one is constant.
Values layer_norms(Backend& backend) {
  constexpr int kWidth = 400;
  Values values = random_values(3 * kWidth, 1, 20);
  for (int k = 0; k < kWidth; ++k) values[k] += 100;
  std::fill_n(values.rbegin(), kWidth, 0.5F);
  const Rows rows = upload_rows(backend, values, kWidth);
  backend.normalise(rows, {upload_values(backend, random_values(kWidth, 2)),
                           upload_values(backend, random_values(kWidth, 3)), 1e-12F});
  return download_rows(backend, rows);
}

Values attend_to_runs(Backend& backend, std::span<const int> lengths, std::span<const float> all,
                      int head_size, int width) {
  const Batch batch = batch_of_runs(lengths);
  const auto part = [&](int index) {
    Values values;
    for (size_t row = 0; row < batch.tokens.size(); ++row) {
      std::copy_n(&all[(3 * row + index) * width], width, std::back_inserter(values));
    }
    return upload_rows(backend, values, width);
  };
  const EncoderHeads heads{part(0), part(1), part(2), head_size};
  const Rows output = allocate_rows(backend, heads.queries.count, width);
  backend.begin_step(batch);
  backend.attend_within_runs(heads, output);
  Values result = download_rows(backend, output);
  backend.finish();
  return result;
}

Check attention_check(const char* name, Depth depth, int heads, int head_size,
                      const std::vector<int>& lengths) {
  const auto run = [=](Backend& device) {
    const int width = heads * head_size;
    // Each row has its queries, then its keys, then its values.
    const Values all =
        random_values(int64_t{3} * width * std::reduce(lengths.begin(), lengths.end()), 1, 3);
    const Values together = expect_like_reference(name, device, kFloatTolerance, [&](Backend& on) {
      return attend_to_runs(on, lengths, all, head_size, width);
    });
    const size_t last_values = size_t{1} * lengths.back() * width;
    expect_same_bits("an input alone",
                     attend_to_runs(device, std::span(lengths).last(1),
                                    std::span(all).last(3 * last_values), head_size, width),
                     std::span(together).last(last_values));
  };
  return {name, depth, run};
}

Matrix upload_encoder_matrix(Backend& backend, WeightType type, int rows, int columns) {
  if (type != WeightType::kF16) return upload_random_matrix(backend, type, rows, columns, 1);
  // The first row is all ones, like one of the hard activations, which gives the largest sum.
  Values values = random_values(int64_t{rows} * columns, 1);
  std::fill_n(values.begin(), columns, 1.0F);
  std::vector<Half> halves(values.size());
  std::ranges::transform(values, halves.begin(), float_to_half);
  const Matrix matrix = backend.allocate_encoder_matrix(type, rows, columns);
  backend.upload_rows(matrix, 0, std::as_bytes(std::span(halves)));
  return matrix;
}

// Each token's results are a product added to ones, its two GELUs and its tanh.
Values activated_products(Backend& backend, WeightType type, int rows, const Values& inputs,
                          int columns) {
  const Matrix matrix = upload_encoder_matrix(backend, type, rows, columns);
  const Buffer bias = upload_values(backend, random_values(rows, 2));
  const Rows input = upload_rows(backend, inputs, columns);
  std::array<ProductInput, 4> parts;
  for (ProductInput& part : parts) {
    part.rows = upload_rows(backend, Values(size_t{1} * input.count * rows, 1), rows);
  }
  const Rows all = allocate_rows(backend, input.count, 4 * rows);
  backend.multiply({input}, std::array{Product{matrix, parts[0].rows, bias, true}});
  backend.multiply_and_activate(input, {matrix, parts[1].rows, bias}, Activation::kGelu);
  backend.multiply_and_activate(input, {matrix, parts[2].rows, bias}, Activation::kTanh);
  backend.multiply_and_activate(input, {matrix, parts[3].rows, bias}, Activation::kGeluTanh);
  backend.concatenate(parts, all);
  return download_rows(backend, all);
}

Check activation_check(const char* name, Depth depth, WeightType type, int tokens, int rows,
                       int columns) {
  const auto run = [=](Backend& device) {
    const Values inputs = hard_activations(tokens, columns);
    const Values got = activated_products(device, type, rows, inputs, columns);
    const Values wanted = activated_products(*make_reference(), type, rows, inputs, columns);
    const size_t count = size_t{4} * rows;
    const float tolerance =
        type == WeightType::kF16 ? sixteen_bit_tolerance(columns) : kFloatTolerance;
    for (size_t first = 0; first < wanted.size(); first += count) {
      expect_close(name, std::span(got).subspan(first, count),
                   std::span(wanted).subspan(first, count), tolerance);
    }
    RoundingComparison comparison(tolerance);
    const Values last(inputs.end() - columns, inputs.end());
    comparison.compare("a token alone", activated_products(device, type, rows, last, columns),
                       std::span(got).last(count));
    comparison.finish();
  };
  return {name, depth, run};
}

// The CPU's back end shares this with the scalar one, so it is compared with formulas.
void check_heads(Backend& device, int heads, int size, bool has_norm, bool has_angles) {
  constexpr int kRows = 3;
  constexpr float kEpsilon = 0.25F;
  Values wanted = random_values(int64_t{kRows} * heads * size, 1, 3);
  const Values weights = random_values(size, 2);
  const Values angles = random_values(int64_t{kRows} * size, 3);
  const Rows rows = upload_rows(device, wanted, heads * size);
  device.normalise_and_rotate(
      rows, size,
      has_norm ? std::optional(Norm{upload_values(device, weights), kEpsilon}) : std::nullopt,
      has_angles ? std::optional(upload_rows(device, angles, size)) : std::nullopt);

  const int half = size / 2;
  for (ptrdiff_t index = 0; index < ptrdiff_t{kRows} * heads; ++index) {
    float* const head = &wanted[index * size];
    const float* const turn = &angles[index / heads * size];
    const float mean = std::inner_product(head, head + size, head, 0.0F) / static_cast<float>(size);
    for (int k = 0; k < size && has_norm; ++k) head[k] *= weights[k] / std::sqrt(mean + kEpsilon);
    for (int k = 0; k < half && has_angles; ++k) {
      const auto turned =
          std::complex(head[k], head[half + k]) * std::complex(turn[k], turn[half + k]);
      head[k] = turned.real();
      head[half + k] = turned.imag();
    }
  }
  expect_close("a tower's heads", download_rows(device, rows), wanted, kFloatTolerance);
}

void check_tower_heads(Backend& device) {
  check_heads(device, 2, 72, true, true);
  check_heads(device, 2, 8, false, true);
  check_heads(device, 1, 1152, true, false);
}

Check tower_attention_check(const char* name, Depth depth, int heads, int head_size, int queries,
                            int keys) {
  const auto run = [=](Backend& device) {
    const int width = heads * head_size;
    const auto attend_from = [&](Backend& on, int first) {
      const auto rows = [&](int count, uint32_t seed) {
        return upload_rows(on, random_values(int64_t{count} * width, seed, 3), width);
      };
      const Rows output = allocate_rows(on, queries - first, width);
      on.attend_to_all(
          {rows(queries, 1).slice(first, output.count), rows(keys, 2), rows(keys, 3), head_size},
          output);
      return download_rows(on, output);
    };
    // A GPU's matrix cores take 16-bit floats.
    const Values all =
        expect_like_reference(name, device, device.free_bytes() ? 0.01F : kFloatTolerance,
                              [&](Backend& on) { return attend_from(on, 0); });
    const Values last = attend_from(device, queries - 2);
    RoundingComparison comparison(2e-3F);
    comparison.compare("two queries alone", last, std::span(all).last(last.size()));
    comparison.finish();
  };
  return {name, depth, run};
}

}  // namespace

std::vector<Check> encoder_checks() {
  using enum Depth;
  using enum WeightType;
  return {
      {"encoder_tables", kStartUp, check_tables_and_means},
      {"encoder_norm", kStartUp,
       [](Backend& device) {
         expect_like_reference("layer norms", device, kFloatTolerance, layer_norms);
       }},
      attention_check("encoder_attention", kStartUp, 1, 32, {3, 7}),
      attention_check("encoder_attention_ragged", kQuick, 2, 48, {1, 33, 16, 70}),
      attention_check("encoder_attention_wide", kQuick, 1, Backend::kMaxEncoderHeadSize, {2, 35}),
      attention_check("encoder_attention_long", kThorough, 2, 64, {5, 300}),
      activation_check("encoder_products", kStartUp, kF16, 7, 80, 32),
      activation_check("encoder_products_f32", kQuick, kF32, 8, 48, 32),
      activation_check("encoder_products_q8_0", kQuick, kQ8_0, 8, 48, 64),
      activation_check("encoder_products_ragged", kQuick, kF16, 101, 144, 48),
      activation_check("encoder_products_wide", kThorough, kF16, 7, 16, 4096),
      {"tower_heads", kStartUp, check_tower_heads},
      tower_attention_check("tower_attention", kStartUp, 2, 8, 3, 7),
      tower_attention_check("tower_attention_ragged", kQuick, 2, 72, 67, 101),
      tower_attention_check("tower_attention_wide", kQuick, 1, Backend::kMaxEncoderHeadSize, 5, 35),
      tower_attention_check("tower_attention_long", kThorough, 1, 64, 400, 300),
  };
}

}  // namespace ternd::checks
