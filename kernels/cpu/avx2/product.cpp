#include <type_traits>

#include "kernels/cpu/avx2/float_product.h"
#include "kernels/cpu/avx2/integer_product.h"
#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/for_weight_type.h"
#include "kernels/cpu/panel_layout.h"

namespace ternd::cpu::avx2 {
namespace {

template <WeightType kType>
struct Avx2Matrix {
  using Product = std::conditional_t<weight_format(kType).is_quantized(), IntegerProduct<kType>,
                                     FloatProduct<kType>>;

  static MatrixKernels table() {
    MatrixKernels kernels = interleaved_layout(kType);
    kernels.activation_bytes = Product::activation_bytes;
    kernels.prepare = Product::prepare;
    kernels.multiply = Product::multiply;
    return kernels;
  }
};

}  // namespace

MatrixKernels matrix_kernels(WeightType type) { return for_weight_type<Avx2Matrix>(type); }

}  // namespace ternd::cpu::avx2
