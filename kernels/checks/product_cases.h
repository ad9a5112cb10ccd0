#pragma once

#include <functional>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/checks/tools.h"

// What the checks of products and of experts share.
namespace ternd::checks {

// The tolerance for floats that are summed in another order, or go through another exp.
inline constexpr float kFloatTolerance = 2e-5F;

// The tolerance where such a difference comes before a quantization, which may then round an
// activation the other way.
inline constexpr float kRequantizedTolerance = 2e-2F;

// The matrix is random, except that the codes of every 16th row are all one extreme byte.
Matrix upload_random_matrix(Backend& backend, WeightType type, int rows, int columns,
                            uint32_t seed);

Hadamard upload_random_basis(Backend& backend, int columns, int block, int key_heads = 1,
                             int value_heads = 1);

Norm upload_random_norm(Backend& backend, int width);

// The values are random, except that tokens 1 to 5 are all 1, all -1, zero, tiny and dominated by
// one value.
Values hard_activations(int tokens, int width);

// Gives each token's results in turn, for these tokens of a case.
using RunTokens = std::function<Values(int first, int count)>;

struct ProductCase {
  std::string name;
  Depth depth = Depth::kQuick;
  int tokens = 0;
  float tolerance = 0;  // 0 asks for the scalar kernels' bits
  std::function<RunTokens(Backend& backend)> set_up;
  bool may_be_inexact = false;  // its floats may go through tensor cores
};

// The tokens together must match the scalar kernels, and give the same bits alone and in batches
// of every size of tile. At Depth::kHardware, the scalar kernels see only the first few.
Check make_check(const ProductCase& product_case);

std::vector<Check> expert_checks();

}  // namespace ternd::checks
