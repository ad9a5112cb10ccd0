#include "kernels/cpu/avx2/integer_product.h"
#include "kernels/cpu/instruction_sets.h"
#include "kernels/cpu/vector/kernels.h"

namespace ternd::cpu::avx2 {

MatrixKernels integer_kernels(WeightType type) {
  MatrixKernels kernels = for_weight_type<QuantizedMatrix<IntegerProduct>::Of>(type);
  kernels.tables = table_kernels(type, 1.6F);  // as measured on Zen 4
  return kernels;
}

}  // namespace ternd::cpu::avx2
