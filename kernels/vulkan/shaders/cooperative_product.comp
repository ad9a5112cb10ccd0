#version 460
// A product of many tokens, on a card's matrix units. It is written for NVIDIA's extension, which
// Debian 12's compiler knows, and spirv.cpp turns that into Khronos's.
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_NV_cooperative_matrix : require
#extension GL_NV_integer_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#include "common.glsl"
#include "stage.glsl"

layout(constant_id = 19) const int kMatrixTokens = 16;
layout(constant_id = 20) const int kMatrixRows = 16;
layout(constant_id = 21) const int kMatrixDepth = 16;
layout(constant_id = 22) const int kLanes = 32;

#define Inputs icoopmatNV<8, gl_ScopeSubgroup, kMatrixTokens, kMatrixDepth>
#define Operands icoopmatNV<8, gl_ScopeSubgroup, kMatrixDepth, kMatrixRows>
#define Products icoopmatNV<32, gl_ScopeSubgroup, kMatrixTokens, kMatrixRows>

const int kStepSlices = kSubSlices < kStageSlices ? kSubSlices : kStageSlices;
const int kDepths = 16 * kStepSlices / kMatrixDepth;
const int kElements = kMatrixTokens * kMatrixRows / kLanes;  // of a matrix, in each thread
const int kRowMatrices = kTileRows / kMatrixRows;
const int kTokenStride = 256 / kLanes / kRowMatrices * kMatrixTokens;

shared int numbers[kMatrixTokens * kMatrixRows];
shared float up_totals[kHasUp ? kTokens : 1][kTileRows / 2];

// A subgroup's matrices have the same rows, and tokens that are kTokenStride apart.
int matrix_row() { return int(gl_SubgroupID % kRowMatrices) * kMatrixRows; }
int matrix_token(int matrix) {
  return int(gl_SubgroupID / kRowMatrices) * kMatrixTokens + matrix * kTokenStride;
}

// Which elements a thread holds is the driver's choice, so it loads a matrix of their numbers.
uint places[kElements];

void find_places() {
  for (int i = kThread; i < kMatrixTokens * kMatrixRows; i += kThreads) numbers[i] = i;
  barrier();
  Products loaded;
  coopMatLoadNV(loaded, numbers, 0, kMatrixRows, false);
  [[unroll]] for (int e = 0; e < kElements; ++e) places[e] = uint(loaded[e]);
}

int row_of(int i) { return matrix_row() + int(places[i % kElements] % kMatrixRows); }
int token_of(int i) {
  return matrix_token(i / kElements) + int(places[i % kElements] / kMatrixRows);
}

void multiply_step(int s) {
  [[unroll]] for (int start = 0; start < kOwnResults; start += kElements) {
    Products products = Products(0);
    [[unroll]] for (int depth = 0; depth < kDepths; ++depth) {
      const int offset = 2 * s + depth * kMatrixDepth / 8;
      Inputs inputs;
      Operands operands;
      coopMatLoadNV(inputs, staged_inputs,
                    2 * kRowSlices * matrix_token(start / kElements) + offset, 2 * kRowSlices,
                    false);
      coopMatLoadNV(operands, staged_weights, 2 * kRowSlices * matrix_row() + offset,
                    2 * kRowSlices, true);
      products = coopMatMulAddNV(inputs, operands, products);
    }
    [[unroll]] for (int e = 0; e < kElements; ++e) {
      add_step(start + e, token_of(start + e), row_of(e), s, kStepSlices, products[e]);
    }
  }
}

void main() {
  const TokenTile tile = own_tile();
  if (tile.slots == 0) return;
  find_operands(tile);
  find_places();
  clear_results();
  for (int first = 0; first < padded_slices(); first += kStageSlices) {
    stage(first);
    const int count = min(kStageSlices, padded_slices() - first);
    [[dont_unroll]] for (int s = 0; s < count; s += kStepSlices) {
      multiply_step(s);
      if (!ends_block(first + s + kStepSlices)) continue;
      [[unroll]] for (int i = 0; i < kOwnResults; ++i)
          close_block(i, token_of(i), row_of(i), s + kStepSlices - 1);
    }
  }
  const bool is_up = kHasUp && matrix_row() >= kTileRows / 2;
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) {
    if (is_up) up_totals[token_of(i)][row_of(i) - kTileRows / 2] = totals[i];
  }
  if (kHasUp) barrier();
  if (is_up) return;
  [[unroll]] for (int i = 0; i < kOwnResults; ++i) {
    write_result(tile, token_of(i), first_row() + row_of(i), totals[i],
                 kHasUp ? up_totals[token_of(i)][row_of(i)] : 0.0);
  }
}
