#pragma once

#include "kernels/cpu/kernel_set.h"

// The files in this folder are compiled for AVX2, FMA and F16C. They define no inline function
// with external linkage, lest the linker hand their copy to a caller on an older processor.
namespace ternd::cpu::avx2 {

MatrixKernels matrix_kernels(WeightType type);
void gate_with_silu(float* gate, const float* up, int count);
void gate_with_sigmoid(float* values, const float* gates, int count);
void hadamard(float* values, int count, int block);
float quantize(const float* values, int count, int8_t* integers);
void delta_rule(const DeltaRule& rule);
void store_key(CacheType type, const float* key, int head_size, int slot, std::byte* tile);
void store_value(CacheType type, const float* value, int head_size, int slot, std::byte* tile);
void attend(const AttentionSpan& span, const PartialAttention& result);
void attend_turbo(const turbo::Span& span, const PartialAttention& result);

}  // namespace ternd::cpu::avx2
