#include "kernels/cpu/avx2/integer_product.h"
#include "kernels/cpu/vector/kernels.h"

namespace ternd::cpu::avx2 {

MatrixKernels integer_kernels(WeightType type) {
  return for_weight_type<QuantizedMatrix<IntegerProduct>::Of>(type);
}

}  // namespace ternd::cpu::avx2
