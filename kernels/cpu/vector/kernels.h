#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/vector/vector.h"

// The members of one instruction set's KernelSet.
namespace ternd::cpu::TERND_ISA {

MatrixKernels float_kernels(WeightType type);
MatrixKernels integer_kernels(WeightType type);
void expand_panel(WeightType type, const std::byte* compact, int columns, std::byte* panel);
void gate_with_silu(float* gate, const float* up, int count);
void gate_with_gelu(float* gate, const float* up, int count);
void gate_with_clamps(float* gate, const float* up, int count);
void take_tanh(float* values, int count);
void gate_with_sigmoid(float* values, const float* gates, int count);
void hadamard(float* values, int count, int block);
float quantize(const float* values, int count, int8_t* integers);
void delta_rule(const DeltaRule& rule);
void store_key(CacheType type, const float* key, int head_size, int slot, std::byte* tile);
void store_value(CacheType type, const float* value, int head_size, int slot, std::byte* tile);
void attend(const AttentionSpan& span, const PartialAttention& result);
void attend_turbo(const turbo::Span& span, const PartialAttention& result);

}  // namespace ternd::cpu::TERND_ISA
