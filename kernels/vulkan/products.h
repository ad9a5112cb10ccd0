#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/vulkan/weights.h"

namespace ternd::vulkan {

// One launch's product. With `up` it is gating(matrix, up). With a gating alone, the gate's product
// is already in the output, from the task before.
struct ProductTask {
  const Matrix* matrix = nullptr;
  const Matrix* up = nullptr;
  Address outputs = 0;
  Address biases = 0;
  Address up_biases = 0;
  bool accumulates = false;
  std::optional<Gating> gating;
  // If the experts lie apart, these list their addresses.
  Address places = 0;
  Address up_places = 0;
};

// Appends one task for a feed-forward network's two matrices, or two if they cannot share one.
void add_gated_tasks(const ProductTask& both, std::vector<ProductTask>& tasks);

// The rows of a product's output, in tiles. See shader::Multiplication.
struct Slots {
  int count = 0;
  int tile_slots = 1;
  int tile_count = 0;
  int experts = 1;
  Address tiles = 0;
  Address rows = 0;
};

// Rows that a product reads.
struct Input {
  shader::NormedRows source{};
  Address gates = 0;
  int count = 0;

  static Input of(const ProductInput& input);
  Input slice(int first, int rows) const;
};

// The Backend's operations on weights, but for experts. A product is one launch that prepares its
// input, and then one for each matrix, side by side.
class Products {
 public:
  explicit Products(Stream& stream) : stream_(stream) {}

  Weights& weights() { return weights_; }

  void embed(Address tokens, const Matrix& table, Rows output);
  void multiply(const ProductInput& input, std::span<const Product> products);
  void multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                      Gating gating, Rows output, std::span<const Product> others);
  void multiply_listed(const ProductInput& input, const Product& product,
                       std::span<const int32_t> listed);

  // The scratch memory that `prepare` takes for each row.
  static int64_t prepared_bytes(std::span<const ProductTask> tasks);

  // These two are the halves of a product. The second reads what the first wrote to `prepared`.
  void prepare(const Input& input, std::span<const ProductTask> tasks, Address prepared,
               Order order);
  void multiply_prepared(std::span<const ProductTask> tasks, int input_rows, Address prepared,
                         const Slots& slots);

 private:
  void prepare_form(const Input& input, const Matrix& matrix, int group, Address prepared,
                    Order order);
  void run_tasks(const ProductInput& input, std::span<const Product> more);

  Stream& stream_;
  Weights weights_{stream_};
  std::vector<ProductTask> tasks_;
};

}  // namespace ternd::vulkan
