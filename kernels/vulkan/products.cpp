#include "kernels/vulkan/products.h"

#include "kernels/vulkan/product_variants.h"
#include "kernels/vulkan/rows.h"

namespace ternd::vulkan {
namespace {

constexpr int kPartThreads = 256;

// The activations that share a scale; 0 if they stay floats.
int group_of(const Matrix& matrix) {
  const WeightFormat& format = weight_format(matrix.type);
  return format.is_quantized() ? format.block_weights : 0;
}

int padded_width(const Matrix& matrix) { return round_up(matrix.columns, shader::kSegment); }

int prepared_row_bytes(const Matrix& matrix, int group) {
  return group == 0 ? 4 * padded_width(matrix) : padded_width(matrix) * 5 / 4;
}

// Matrices with equal groups and bases read one form of the input. The forms lie one after another.
struct Form {
  int64_t offset = 0;  // for each row of the input
  bool is_new = true;
};

Form form_of(std::span<const ProductTask> tasks, size_t index) {
  const auto first_alike = [&](size_t of) {
    const Matrix& wanted = *tasks[of].matrix;
    size_t first = 0;
    while (group_of(*tasks[first].matrix) != group_of(wanted) ||
           tasks[first].matrix->basis != wanted.basis)
      ++first;
    return first;
  };
  const size_t first = index < tasks.size() ? first_alike(index) : index;
  Form form{.is_new = first == index};
  for (size_t earlier = 0; earlier < first; ++earlier) {
    const Matrix& matrix = *tasks[earlier].matrix;
    if (first_alike(earlier) == earlier)
      form.offset += prepared_row_bytes(matrix, group_of(matrix));
  }
  return form;
}

int64_t weights_of(const ProductTask& task) {
  return int64_t{task.matrix->rows} * task.matrix->columns * (task.up != nullptr ? 2 : 1);
}

}  // namespace

void add_gated_tasks(const ProductTask& both, std::vector<ProductTask>& tasks) {
  if (both.matrix->type == both.up->type && both.matrix->basis == both.up->basis)
    return tasks.push_back(both);
  tasks.push_back({.matrix = both.matrix,
                   .outputs = both.outputs,
                   .biases = both.biases,
                   .places = both.places});
  tasks.push_back({.matrix = both.up,
                   .outputs = both.outputs,
                   .biases = both.up_biases,
                   .gating = both.gating,
                   .places = both.up_places});
}

Input Input::of(const ProductInput& input) {
  TERND_CHECK(!input.gates || (!input.norm && input.gates->width == 1));
  return {normed_rows(input.rows, input.norm), address(input.gates), input.rows.count};
}

Input Input::slice(int first, int rows) const {
  Input part{source, gates != 0 ? gates + first * sizeof(float) : 0, rows};
  part.source.rows += first * sizeof(float) * source.width;
  return part;
}

void Products::embed(Address tokens, const Matrix& table, Rows output) {
  const int part = part_columns(table);
  stream_.launch(
      weights_variant(kEmbedShader, kPartThreads, table.type)
          .add({part, table.basis ? table.basis->block : 0}),
      {divide_up(table.columns, part), output.count},
      shader::Embedding{weights_.describe(table), describe_basis(table), tokens, address(output)});
}

void Products::multiply(const ProductInput& input, std::span<const Product> products) {
  tasks_.clear();
  run_tasks(input, products);
}

void Products::multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                              Gating gating, Rows output, std::span<const Product> others) {
  TERND_CHECK(gate.rows == output.width && up.rows == output.width);
  TERND_CHECK(gate.columns == input.rows.width && up.columns == input.rows.width);
  tasks_.clear();
  add_gated_tasks({.matrix = &gate, .up = &up, .outputs = address(output), .gating = gating},
                  tasks_);
  run_tasks(input, others);
}

void Products::multiply_listed(const ProductInput& input, const Product& product,
                               std::span<const int32_t> listed) {
  const Matrix& matrix = product.matrix;
  const Address prepared =
      stream_.scratch(int64_t{input.rows.count} * prepared_row_bytes(matrix, 0));
  prepare_form(Input::of(input), matrix, 0, prepared, Order::kAfter);
  shader::Weights weights = weights_.describe(matrix);
  weights.rows = product.output.width;
  constexpr size_t kMostListed = 32768;  // in one grid
  for (size_t first = 0; first < listed.size(); first += kMostListed) {
    const std::span part = listed.subspan(first, std::min(kMostListed, listed.size() - first));
    stream_.launch(
        weights_variant(kListedProductShader, 64, matrix.type),
        {static_cast<int>(part.size()), input.rows.count},
        shader::ListedProduct{weights, stream_.stage(part), prepared, address(product.output),
                              padded_width(matrix), product.accumulate ? 1 : 0});
  }
}

int64_t Products::prepared_bytes(std::span<const ProductTask> tasks) {
  return form_of(tasks, tasks.size()).offset;
}

void Products::prepare(const Input& input, std::span<const ProductTask> tasks, Address prepared,
                       Order order) {
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Form form = form_of(tasks, index);
    if (!form.is_new) continue;
    const Matrix& matrix = *tasks[index].matrix;
    prepare_form(input, matrix, group_of(matrix), prepared + form.offset * input.count,
                 std::exchange(order, Order::kBeside));
  }
}

void Products::multiply_prepared(std::span<const ProductTask> tasks, int input_rows,
                                 Address prepared, const Slots& slots) {
  for (size_t index = 0; index < tasks.size(); ++index) {
    const ProductTask& task = tasks[index];
    const Matrix& matrix = *task.matrix;
    const bool has_up = task.up != nullptr;
    const shader::Multiplication parameters{
        .weights = weights_.describe(matrix, slots.experts, task.places),
        .up = has_up ? weights_.describe(*task.up, slots.experts, task.up_places).address : 0,
        .prepared = prepared + form_of(tasks, index).offset * input_rows,
        .outputs = task.outputs,
        .biases = task.biases,
        .up_biases = task.up_biases,
        .tiles = slots.tiles != 0 ? slots.tiles : prepared,
        .slot_rows = slots.rows != 0 ? slots.rows : task.outputs,
        .has_tiles = slots.tiles != 0 ? 1 : 0,
        .has_slot_rows = slots.rows != 0 ? 1 : 0,
        .slots = slots.count,
        .row_bytes = prepared_row_bytes(matrix, group_of(matrix)),
        .padded_width = padded_width(matrix),
        .accumulates = task.accumulates ? 1 : 0};
    const ProductVariant chosen =
        choose_product(stream_, {matrix.type, parameters.weights.rows, matrix.columns, task.gating,
                                 has_up, slots.tile_slots, slots.tile_count});
    stream_.launch(chosen.variant, {chosen.row_groups, slots.tile_count}, parameters,
                   index == 0 || (task.gating && !has_up) ? Order::kAfter : Order::kBeside);
    stream_.count_work(weights_of(task) / slots.experts * slots.count);
  }
}

void Products::prepare_form(const Input& input, const Matrix& matrix, int group, Address prepared,
                            Order order) {
  const int part = part_columns(matrix);
  stream_.launch(
      {kPrepareShader, kPartThreads, {part, matrix.basis ? matrix.basis->block : 0, group / 4}},
      {divide_up(matrix.columns, part), input.count},
      shader::Preparation{input.source, describe_basis(matrix), input.gates, prepared,
                          prepared_row_bytes(matrix, group), padded_width(matrix)},
      order);
}

// A pass has as many tokens as fit in the scratch memory and in one submission.
void Products::run_tasks(const ProductInput& input, std::span<const Product> more) {
  for (const auto& [matrix, output, bias, accumulate] : more) {
    TERND_CHECK(matrix.columns == input.rows.width && matrix.rows == output.width);
    tasks_.push_back({.matrix = &matrix,
                      .outputs = address(output),
                      .biases = address(bias),
                      .accumulates = accumulate});
  }
  if (tasks_.empty()) return;
  int64_t weights = 1;
  for (const ProductTask& task : tasks_) weights += weights_of(task);
  const int64_t row_bytes = prepared_bytes(tasks_);
  const int64_t most_tokens =
      std::min(std::max<int64_t>(Stream::kScratchBytes / row_bytes, 1),
               round_up<int64_t>(stream_.card().submission_work / weights + 1, 64));
  const Input all = Input::of(input);
  for (int first = 0, count = 0; first < all.count; first += count) {
    count = static_cast<int>(std::min<int64_t>(all.count - first, most_tokens));
    const int tile_tokens = choose_tile_tokens(stream_, count);
    const Address prepared = stream_.scratch(count * row_bytes);
    prepare(all.slice(first, count), tasks_, prepared, Order::kAfter);
    multiply_prepared(tasks_, count, prepared, {count, tile_tokens, divide_up(count, tile_tokens)});
    for (ProductTask& task : tasks_) task.outputs += count * sizeof(float) * task.matrix->rows;
  }
}

}  // namespace ternd::vulkan
