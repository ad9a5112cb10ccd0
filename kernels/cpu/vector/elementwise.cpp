#include "kernels/reference/elementwise.h"
#include "kernels/cpu/vector/kernels.h"
#include "kernels/cpu/vector/vector.h"

namespace ternd::cpu::TERND_ISA {
namespace {

TERND_INLINE Floats times_sigmoid(Floats value, Floats x) { return value / (1 + exponential(-x)); }

template <int kStride, size_t... kLane>
TERND_INLINE Floats butterfly_signs(std::index_sequence<kLane...> /*indices*/) {
  return Floats{((kLane & kStride) == 0 ? 1.0F : -1.0F)...};
}

// The butterflies within a vector. Each adds a lane's partner to the lane or its negative.
template <int kStride = 1>
TERND_INLINE Floats transform_lanes(Floats x) {
  x = add_product(partners<kStride>(x), x,
                  butterfly_signs<kStride>(std::make_index_sequence<kLanes>()));
  if constexpr (2 * kStride < kLanes) return transform_lanes<2 * kStride>(x);
  return x;
}

void transform_block(float* values, int block, Floats scale) {
  for (int k = 0; k < block; k += kLanes) {
    store(values + k, transform_lanes(load(values + k)));
  }
  for (int stride = kLanes; stride < block; stride *= 2) {
    for (float* low = values; low < values + block; low += 2 * stride) {
      for (int k = 0; k < stride; k += kLanes) {
        const Floats a = load(low + k);
        const Floats b = load(low + stride + k);
        store(low + k, a + b);
        store(low + stride + k, a - b);
      }
    }
  }
  for (int k = 0; k < block; k += kLanes) {
    store(values + k, load(values + k) * scale);
  }
}

}  // namespace

void gate_with_silu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = load(gate + k);
    store(gate + k, times_sigmoid(x, x) * load(up + k));
  }
}

void gate_with_gelu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = load(gate + k);
    store(gate + k, times_sigmoid(x, (x + x * x * x * kGeluCube) * kGeluSlope) * load(up + k));
  }
}

void gate_with_clamps(float* gate, const float* up, int count) {
  const Floats limit = splat(kClampedGateLimit);
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = lesser(load(gate + k), limit);
    const Floats factor = greater(lesser(load(up + k), limit), -limit) + 1;
    store(gate + k, times_sigmoid(x, x * kClampedGateSlope) * factor);
  }
}

// Near 0, 1 - exp(-2x) loses its leading digits, so a series takes over. NaN stays NaN.
void take_tanh(float* values, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const Floats x = load(values + k);
    const Floats decay = exponential(magnitude(x) * -2);
    const Floats far = Floats(Ints((1 - decay) / (1 + decay)) | (Ints(x) & INT32_MIN));
    const Floats square = x * x;
    Floats series = add_product(splat(2.0F / 15), square, splat(-17.0F / 315));
    series = add_product(splat(-1.0F / 3), square, series);
    store(values + k, square > 0.04F ? far : add_product(x, x * square, series));
  }
}

void gate_with_sigmoid(float* values, const float* gates, int count) {
  for (int k = 0; k < count; k += kLanes) {
    store(values + k, times_sigmoid(load(values + k), load(gates + k)));
  }
}

float quantize(const float* values, int count, int8_t* integers) {
  return quantize_group(values, count, integers);
}

void hadamard(float* values, int count, int block) {
  if (block < kLanes) return reference::hadamard(values, count, block);
  const Floats scale = splat(1 / __builtin_sqrtf(static_cast<float>(block)));
  for (int first = 0; first < count; first += block) transform_block(values + first, block, scale);
}

}  // namespace ternd::cpu::TERND_ISA
