#pragma once

// The Backend's operations on weights. layout.h says how weights are stored, vector_product.h
// multiplies one token, and batch_product.h multiplies several.

#include <cstddef>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

namespace ternd::cuda {

Matrix allocate_matrix(Stream& stream, WeightType type, int rows, int columns);
void upload_rows(Stream& stream, const Matrix& to, int first_row, std::span<const std::byte> rows);
Buffer upload_signs(Stream& stream, std::span<const float> signs);

void embed(Stream& stream, const Step& step, const Matrix& table, Rows output);
void multiply(Stream& stream, const ProductInput& input, std::span<const Product> products);
void multiply_gated(Stream& stream, const ProductInput& input, const Matrix& gate, const Matrix& up,
                    Gating gating, Rows output, std::span<const Product> others);
void multiply_listed(Stream& stream, const ProductInput& input, const Product& product,
                     std::span<const int32_t> listed);
void add_experts(Stream& stream, const ProductInput& input, const Experts& experts,
                 Rows router_logits, Rows output);

}  // namespace ternd::cuda
