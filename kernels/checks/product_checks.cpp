#include <algorithm>
#include <numeric>

#include "kernels/checks/product_cases.h"

namespace ternd::checks {
namespace {

using enum WeightType;

// Every device takes its widest tile for this many tokens, and no tile divides them.
constexpr int kPromptTokens = 197;

struct MatrixShape {
  WeightType type = kF32;
  int rows = 0;
  int hadamard_block = 0;
  int key_heads = 1;
  int value_heads = 1;
};

struct Shape {
  int tokens = 0;
  int columns = 0;
  std::vector<MatrixShape> matrices;
  bool has_norm = false;
  bool has_gates = false;

  bool has_halves() const {
    return std::ranges::any_of(matrices, [](const MatrixShape& matrix) {
      return matrix.type == kF16 || matrix.type == kBF16;
    });
  }
};

// Matrices with equal blocks share their basis.
std::vector<Matrix> upload_matrices(Backend& backend, const Shape& shape) {
  std::vector<Matrix> matrices;
  for (const MatrixShape& wanted : shape.matrices) {
    const auto seed = static_cast<uint32_t>(matrices.size());
    Matrix matrix = upload_random_matrix(backend, wanted.type, wanted.rows, shape.columns, seed);
    for (const Matrix& other : matrices) {
      if (other.basis && other.basis->block == wanted.hadamard_block) matrix.basis = other.basis;
    }
    if (wanted.hadamard_block > 0 && !matrix.basis) {
      matrix.basis = upload_random_basis(backend, shape.columns, wanted.hadamard_block,
                                         wanted.key_heads, wanted.value_heads);
    }
    matrices.push_back(matrix);
  }
  return matrices;
}

ProductInput upload_input(Backend& backend, const Shape& shape) {
  ProductInput input{
      upload_rows(backend, hard_activations(shape.tokens, shape.columns), shape.columns)};
  if (shape.has_norm) input.norm = upload_random_norm(backend, shape.columns);
  if (shape.has_gates) input.gates = upload_rows(backend, random_values(shape.tokens, 7, 4), 1);
  return input;
}

// Gates may have overwritten the rows.
ProductInput slice_input(Backend& backend, const Shape& shape, ProductInput input, int first,
                         int count) {
  if (input.gates) {
    backend.upload(input.rows.buffer, hard_activations(shape.tokens, shape.columns));
    input.gates = input.gates->slice(first, count);
  }
  input.rows = input.rows.slice(first, count);
  return input;
}

// Quantized weights give the scalar kernels' bits, unless a norm's sum or a gate's exp comes first.
float tolerance_of(const Shape& shape, bool is_gated) {
  const auto is_quantized = [](const MatrixShape& m) {
    return weight_format(m.type).is_quantized();
  };
  if ((shape.has_norm || shape.has_gates) && std::ranges::any_of(shape.matrices, is_quantized)) {
    return kRequantizedTolerance;
  }
  if (std::ranges::all_of(shape.matrices, is_quantized)) return is_gated ? kFloatTolerance : 0;
  return kFloatTolerance * (shape.columns > 4096 ? 5.0F : 1.0F);
}

// Every output starts as this value, so that a write beyond the last token shows.
constexpr float kFormerValue = 0.75F;

void clear_outputs(Backend& backend, std::span<Product> products, int tokens) {
  for (Product& product : products) {
    product.output.count = tokens;
    backend.upload(product.output.buffer,
                   Values(int64_t{tokens + 1} * product.output.width, kFormerValue));
  }
}

Values side_by_side(Backend& backend, std::span<const Product> products) {
  std::vector<Values> outputs;
  for (const Product& product : products) {
    const Rows& rows = product.output;
    outputs.push_back(download_rows(backend, rows.slice(0, rows.count + 1)));
    expect_same_bits("the row after a product's last", std::span(outputs.back()).last(rows.width),
                     Values(rows.width, kFormerValue));
  }
  Values joined;
  for (int token = 0; token < products.front().output.count; ++token) {
    for (size_t i = 0; i < products.size(); ++i) {
      const int width = products[i].output.width;
      std::copy_n(&outputs[i][int64_t{token} * width], width, std::back_inserter(joined));
    }
  }
  return joined;
}

// The second of every three products has a bias, and the third is also added to its output.
Check products(const std::string& name, Depth depth, const Shape& shape) {
  const auto set_up = [=](Backend& backend) -> RunTokens {
    const ProductInput input = upload_input(backend, shape);
    std::vector<Product> list;
    for (const Matrix& matrix : upload_matrices(backend, shape)) {
      Product product{matrix, allocate_rows(backend, shape.tokens + 1, matrix.rows)};
      if (list.size() % 3 > 0) product.bias = upload_values(backend, random_values(matrix.rows, 3));
      product.accumulate = list.size() % 3 == 2;
      list.push_back(product);
    }
    return [=, &backend](int first, int count) mutable {
      clear_outputs(backend, list, count);
      backend.multiply(slice_input(backend, shape, input, first, count), list);
      return side_by_side(backend, list);
    };
  };
  return make_check({"product_" + name, depth, shape.tokens, tolerance_of(shape, false), set_up,
                     shape.has_halves()});
}

// Any matrices after the first two are the other products.
Check gated(const std::string& name, Depth depth, const Shape& shape,
            Gating gating = Gating::kSilu) {
  const auto set_up = [=](Backend& backend) -> RunTokens {
    const ProductInput input = upload_input(backend, shape);
    const std::vector<Matrix> matrices = upload_matrices(backend, shape);
    std::vector<Product> list;
    for (const Matrix& matrix : std::span(matrices).subspan(1)) {
      list.push_back({matrix, allocate_rows(backend, shape.tokens + 1, matrix.rows)});
    }
    return [=, &backend](int first, int count) mutable {
      clear_outputs(backend, list, count);
      backend.multiply_gated(slice_input(backend, shape, input, first, count), matrices[0],
                             matrices[1], gating, list[0].output, std::span(list).subspan(1));
      return side_by_side(backend, list);
    };
  };
  return make_check({"gated_" + name, depth, shape.tokens, tolerance_of(shape, true), set_up,
                     shape.has_halves()});
}

// Every row of a table, in another order.
Check embedding(const std::string& name, Depth depth, int columns, const MatrixShape& table) {
  const auto compute = [=](Backend& backend) {
    std::vector<Token> tokens(table.rows);
    std::iota(tokens.rbegin(), tokens.rend(), 0);
    Batch batch;
    batch.add_run(0, tokens, std::vector<PageId>(divide_up(table.rows, kPageTokens)), 0);
    const Matrix matrix = upload_matrices(backend, {0, columns, {table}}).front();
    const Rows output = allocate_rows(backend, table.rows, columns);
    backend.begin_step(batch);
    backend.embed(matrix, output);
    return download_rows(backend, output);
  };
  return {"embedding_" + name, depth,
          [=](Backend& device) { expect_like_reference("embedding_" + name, device, 0, compute); }};
}

// Rows end inside a panel, and columns inside a turn, a stage and a segment where a type can.
void add_type_checks(const WeightFormat& format, std::vector<Check>& checks) {
  const std::string name(format.name);
  const WeightType type = format.type;
  const int columns = format.is_quantized() ? round_up(530, format.block_weights) : 301;
  checks.push_back(products(name, Depth::kQuick, {kPromptTokens, columns, {{type, 69}}}));
  checks.push_back(embedding(name, Depth::kQuick, columns, {type, 35}));
  checks.push_back(products(name + "_one_block", Depth::kThorough,
                            {17, format.block_weights, {{type, 1}, {type, 48}, {type, 17}}}));
  const int long_row = 2560 + format.block_weights;  // goes round the deepest ring of stages
  checks.push_back(gated(name, Depth::kThorough, {67, long_row, {{type, 45}, {type, 45}}}));
  checks.push_back(products(name + "_large", Depth::kHardware, {512, 2048, {{type, 4099}}}));
}

std::vector<Check> basis_checks() {
  std::vector<Check> checks;
  for (const int block : {1, 2, 4, 8, 32, 256, 512, 1024, 8192}) {
    const std::string name = "hadamard_" + std::to_string(block);
    const Depth depth = block == 4 || block == 1024 ? Depth::kQuick : Depth::kThorough;
    const int columns = std::max(block * (block < 8192 ? 3 : 2), 384);
    checks.push_back(products(name, depth, {4, columns, {{kPQ2_0, 20, block}}}));
    checks.push_back(embedding(name, depth, columns, {kPQ2_0, 3, block}));
  }
  checks.push_back(products("permuted_heads", Depth::kQuick, {4, 768, {{kPQ2_0, 20, 256, 2, 6}}}));
  checks.push_back(
      products("norm_and_permuted_heads", Depth::kQuick, {6, 1536, {{kF32, 9, 512, 4, 12}}, true}));
  checks.push_back(products("norm_of_odd_width", Depth::kQuick, {6, 2309, {{kF16, 9}}, true}));
  return checks;
}

std::vector<Check> mixed_checks() {
  const std::vector<MatrixShape> many = {{kQ4_K, 40},      {kQ6_K, 16}, {kQ4_K, 23},
                                         {kQ8_0, 33, 128}, {kQ8_0, 5},  {kQ4_0, 19, 64}};
  return {
      products("start_up_ternary", Depth::kStartUp, {2, 1024, {{kPQ2_0, 20, 1024}}}),
      products("start_up_prompt", Depth::kStartUp, {kPromptTokens, 128, {{kPQ2_0, 20}}}),
      products("start_up_floats", Depth::kStartUp,
               {2, 200, {{kF32, 5}, {kF16, 3}, {kBF16, 1}}, true}),
      products("start_up_halves", Depth::kStartUp, {18, 96, {{kF16, 64}, {kBF16, 64}}}),
      products("start_up_gates", Depth::kStartUp, {2, 64, {{kF32, 3}}, false, true}),
      gated("start_up", Depth::kStartUp, {2, 256, {{kQ6_K, 20}, {kQ6_K, 20}}}),
      embedding("start_up", Depth::kStartUp, 512, {kIQ4_XS, 3, 512}),
      products("many_types_and_bases", Depth::kQuick, {18, 512, many}),
      products("delta_net_inputs", Depth::kQuick,
               {18, 1024, {{kPQ2_0, 80, 1024}, {kPQ2_0, 48, 1024}, {kBF16, 48}, {kBF16, 1}}, true}),
      products("many_rounds", Depth::kQuick, {2, 2048, {{kQ4_0, 1100}}}),
      products("long_rows", Depth::kQuick, {2, 17408, {{kPQ2_0, 40, 1024}}}),
      products("rows_beyond_shared_memory", Depth::kThorough, {2, 120'000, {{kQ8_0, 3}}}),
      products("tokens_beyond_scratch", Depth::kHardware, {270, 65536, {{kF16, 2}}}),
      gated("ternary", Depth::kQuick, {kPromptTokens, 384, {{kPQ2_0, 83, 128}, {kPQ2_0, 83, 128}}}),
      gated("gelu", Depth::kQuick, {18, 256, {{kQ4_K, 37}, {kQ4_K, 37}}}, Gating::kGeluTanh),
      gated("gelu_of_a_prompt", Depth::kThorough,
            {kPromptTokens, 128, {{kPQ2_0, 800}, {kPQ2_0, 800}}}, Gating::kGeluTanh),
      gated("gelu_of_halves", Depth::kThorough, {18, 288, {{kF16, 70}, {kF16, 70}}, true},
            Gating::kGeluTanh),
      gated("two_types", Depth::kQuick, {18, 256, {{kQ4_K, 37}, {kQ5_K, 37}}}),
      gated("two_bases", Depth::kQuick, {4, 256, {{kQ8_0, 37, 64}, {kQ8_0, 37}}}),
      gated("beside_a_router", Depth::kQuick,
            {18, 256, {{kQ4_K, 37}, {kQ4_K, 37}, {kF32, 24}, {kF32, 1}}, true}),
      gated("two_types_and_many_others", Depth::kQuick,
            {4, 64, {{kQ8_0, 20}, {kQ4_0, 20}, {kF32, 2}, {kF32, 3}, {kQ8_0, 4}, {kF16, 5}}}),
      products("gates", Depth::kQuick, {18, 512, {{kQ6_K, 20}}, false, true}),
      products("halves", Depth::kQuick, {45, 544, {{kF16, 69}, {kBF16, 101}, {kF16, 64, 32}}}),
      products("halves_of_ragged_width", Depth::kQuick, {18, 272, {{kF16, 64}, {kBF16, 70}}}),
      products("halves_in_many_rounds", Depth::kThorough, {2, 2304, {{kBF16, 3100}}, true}),
      gated("halves", Depth::kQuick, {18, 288, {{kF16, 70}, {kF16, 70}}, true}),
      gated("floats", Depth::kQuick, {18, 100, {{kF16, 70}, {kF16, 70}}, true}),
  };
}

// The shapes of Bonsai 2.
std::vector<Check> full_size_checks() {
  constexpr Depth kDepth = Depth::kHardware;
  const MatrixShape hidden{kPQ2_0, 17408, 1024};
  return {
      products("full_delta_net_inputs", kDepth,
               {512,
                5120,
                {{kPQ2_0, 10240, 1024}, {kPQ2_0, 6144, 1024}, {kBF16, 48}, {kBF16, 48}},
                true}),
      products("full_delta_net_output", kDepth, {512, 6144, {{kPQ2_0, 5120, 1024, 16, 48}}}),
      gated("full_feed_forward", kDepth, {512, 5120, {hidden, hidden}}),
      products("full_down", kDepth, {512, 17408, {{kPQ2_0, 5120, 1024}}}),
      products("full_head", kDepth, {2, 5120, {{kPQ2_0, 248'320, 1024}}}),
  };
}

}  // namespace

std::vector<Check> product_checks() {
  std::vector<Check> checks;
  for (const WeightFormat& format : kWeightFormats) add_type_checks(format, checks);
  for (const auto part : {basis_checks, mixed_checks, full_size_checks, expert_checks}) {
    std::ranges::move(part(), std::back_inserter(checks));
  }
  return checks;
}

}  // namespace ternd::checks
