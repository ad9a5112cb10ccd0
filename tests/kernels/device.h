#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "kernels/cpu/arena.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/half.h"
#include "kernels/reference/blocks.h"

// What the kernels' tests and benchmarks share.
namespace ternd::test {

inline std::vector<float> random_floats(size_t count, uint32_t seed, float spread = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-spread, spread);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(random);
  return values;
}

// Rows as GGUF stores them. Every byte that is not a float comes from `next_byte`.
template <typename NextByte>
std::vector<std::byte> make_rows(WeightType type, int rows, int columns,
                                 const NextByte& next_byte) {
  const WeightFormat& format = weight_format(type);
  std::vector<std::byte> bytes(rows * format.row_bytes(columns));
  const std::vector<float> floats = random_floats(bytes.size() / format.block_bytes + 1, 7, 0.01F);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(next_byte());
  for (size_t b = 0; b + 1 < floats.size(); ++b) {
    std::byte* block = &bytes[b * format.block_bytes];
    if (type == WeightType::kF32 || type == WeightType::kBF16) {
      std::memcpy(block, reinterpret_cast<const char*>(&floats[b + 1]) - format.block_bytes,
                  format.block_bytes);
    } else if (type == WeightType::kMXFP4) {
      *block = static_cast<std::byte>(118 + b % 5);  // its scale is an exponent alone
    } else {
      reference::store_factors(type, float_to_half(floats[b]), float_to_half(floats[b + 1]), block);
    }
  }
  return bytes;
}

inline std::vector<std::byte> random_rows(WeightType type, int rows, int columns) {
  std::minstd_rand random(static_cast<uint32_t>(rows));
  return make_rows(type, rows, columns, [&] { return random() >> 8; });
}

// A CPU back end, with shortcuts to and from the host.
class Device {
 public:
  Device(const cpu::KernelSet& kernels, int threads)
      : backend_(cpu::make_backend(kernels, threads)) {}

  Backend* operator->() const { return backend_.get(); }

  Rows rows(int count, int width) const {
    return {backend_->allocate(int64_t{sizeof(float)} * count * width), count, width};
  }

  Rows rows(std::span<const float> values, int width) const {
    const Rows result = rows(static_cast<int>(values.size()) / width, width);
    backend_->upload(result.buffer, values);
    return result;
  }

  Buffer vector(std::span<const float> values) const { return rows(values, 1).buffer; }

  Matrix matrix(WeightType type, std::span<const std::byte> bytes, int columns) const {
    const auto count = static_cast<int>(bytes.size() / weight_format(type).row_bytes(columns));
    const Matrix result = backend_->allocate_matrix(type, count, columns);
    backend_->upload_rows(result, 0, bytes);
    return result;
  }

  std::vector<float> read(Rows from) const {
    backend_->finish();
    const float* first = cpu::address<float>(from.buffer);
    return {first, first + int64_t{from.count} * from.width};
  }

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace ternd::test
