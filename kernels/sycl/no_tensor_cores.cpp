// What the shared sources ask of the kernels that only NVIDIA's cards run.
#include "kernels/check.h"
#include "kernels/cuda/encoder.h"
#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/vector_product.h"
#include "kernels/cuda/tower.h"

namespace ternd::sycl {

// One token goes the way of several, since a kernel that holds every layout takes minutes to
// compile.
bool fits_vector_product(const Gpu&, const Input&, const ProductTask&, const Routing&) {
  return false;
}

void multiply_vector(Stream&, const Input&, std::span<const ProductTask>, const Routing&) {
  check_failed("fits_vector_product", __FILE__, __LINE__);
}

// `make_task` gives terms only to a card of NVIDIA's.
void multiply_half_tiles(Stream&, BatchProducts) { check_failed("!has_terms", __FILE__, __LINE__); }

void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output) {
  attend_to_all_in_floats(stream, heads, output);
}

}  // namespace ternd::sycl
