#include "kernels/checks/product_cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/reference/blocks.h"

namespace ternd::checks {
namespace {

constexpr int kHardTokens = 6;

void write_factors(const WeightFormat& format, float scale, float min, std::byte* block) {
  if (format.type == WeightType::kMXFP4) {
    *block = static_cast<std::byte>(128 + std::ilogb(std::abs(scale) + 1e-5F));
  } else if (format.is_quantized() || format.type == WeightType::kF16) {
    reference::store_factors(format.type, float_to_half(scale), float_to_half(min), block);
  } else {
    const auto* end = reinterpret_cast<const std::byte*>(&scale + 1);
    std::copy(end - format.block_bytes, end, block);
  }
}

// Keeps a product near the size of its input.
float largest_scale(const WeightFormat& format, int columns) {
  const int code_bits = format.levels != nullptr && format.code_offset > 16 ? 8 : format.code_bits;
  const int sub_scale_bits = std::min(format.sub_scale_bits, 6);
  return std::ldexp(4.0F, -code_bits - sub_scale_bits) / std::sqrt(static_cast<float>(columns));
}

void run_case(const ProductCase& test, Backend& device) {
  const RunTokens run = test.set_up(device);
  const Values together = run(0, test.tokens);
  const size_t token_values = together.size() / test.tokens;
  const auto part = [&](int first, int count) {
    return std::span(together).subspan(first * token_values, count * token_values);
  };

  const int compared =
      std::min(test.depth == Depth::kHardware ? kHardTokens + 1 : INT32_MAX, test.tokens);
  const std::unique_ptr<Backend> reference = make_reference();
  const Values wanted = test.set_up(*reference)(0, compared);
  if (test.tolerance == 0 && device.fuses_multiply_adds()) {
    expect_same_bits(test.name, part(0, compared), wanted);
  } else {
    expect_close(test.name, part(0, compared), wanted, std::max(test.tolerance, kFloatTolerance));
  }

  RoundingComparison rounding(test.tolerance);
  const auto compare = [&](const std::string& what, const Values& got,
                           std::span<const float> same) {
    test.may_be_inexact ? rounding.compare(what, got, same) : expect_same_bits(what, got, same);
  };
  for (int token = 0; token < std::min(test.tokens, kHardTokens); ++token) {
    compare(test.name + ", token " + std::to_string(token) + " alone", run(token, 1),
            part(token, 1));
  }
  for (const int count : {3, 16, 29, 40}) {
    if (count >= test.tokens) break;
    for (const int first : {0, test.tokens - count}) {
      compare(test.name + ", " + std::to_string(count) + " tokens from " + std::to_string(first),
              run(first, count), part(first, count));
    }
  }
  rounding.finish();
}

}  // namespace

Matrix upload_random_matrix(Backend& backend, WeightType type, int rows, int columns,
                            uint32_t seed) {
  constexpr uint8_t kExtremes[] = {0xff, 0x00, 0x80, 0x7f, 0x88};
  const WeightFormat& format = weight_format(type);
  const int64_t row_bytes = format.row_bytes(columns);
  std::vector<std::byte> bytes(round_up<int64_t>(rows * row_bytes, sizeof(uint64_t)));
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(rows * row_bytes);
  for (int row = 0; row < rows; row += 16) {
    std::memset(&bytes[row * row_bytes], kExtremes[row / 16 % std::size(kExtremes)], row_bytes);
  }
  const int64_t blocks = std::ssize(bytes) / format.block_bytes;
  const Values factors = random_values(blocks + 1, seed, largest_scale(format, columns));
  for (int64_t b = 0; b < blocks; ++b) {
    write_factors(format, factors[b], factors[b + 1], &bytes[b * format.block_bytes]);
  }

  // The matrix is uploaded in two parts, as a large one would be.
  const Matrix matrix = backend.allocate_matrix(type, rows, columns);
  const int split = rows > Backend::kUploadRows ? Backend::kUploadRows : 0;
  backend.upload_rows(matrix, split, std::span(bytes).subspan(split * row_bytes));
  if (split > 0) backend.upload_rows(matrix, 0, std::span(bytes).first(split * row_bytes));
  return matrix;
}

Hadamard upload_random_basis(Backend& backend, int columns, int block, int key_heads,
                             int value_heads) {
  Values signs = random_values(columns, block);
  for (float& sign : signs) sign = std::copysign(1.0F, sign);
  return {backend.upload_signs(signs), block, key_heads, value_heads};
}

Norm upload_random_norm(Backend& backend, int width) {
  return {upload_values(backend, random_values(width, 11, 2)), 1e-6F};
}

Values hard_activations(int tokens, int width) {
  Values values = random_values(int64_t{std::max(tokens, kHardTokens)} * width, 5);
  const auto token = [&](int index) { return std::span(values).subspan(index * width, width); };
  std::ranges::fill(token(1), 1.0F);
  std::ranges::fill(token(2), -1.0F);
  std::ranges::fill(token(3), 0.0F);
  for (float& value : token(4)) value *= 1e-33F;
  token(5)[width / 2] = 30;
  values.resize(int64_t{tokens} * width);
  return values;
}

Check make_check(const ProductCase& product_case) {
  return {product_case.name, product_case.depth,
          [=](Backend& device) { run_case(product_case, device); }};
}

}  // namespace ternd::checks
