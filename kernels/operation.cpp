#include "kernels/operation.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ternd {
namespace {

using enum OperationKind;

void add_matrix(const Matrix& matrix, Operation& operation) {
  if (operation.shape.rows == 0) {
    operation.shape.type = static_cast<int>(matrix.type);
    operation.shape.columns = matrix.columns;
  }
  operation.shape.rows += matrix.rows;
  operation.bytes += matrix.bytes();
}

int longest_run_class(const Batch& batch) {
  int longest = 0;
  for (const Batch::Run& run : batch.runs) longest = std::max(longest, run.rows);
  return token_class(longest);
}

}  // namespace

int token_class(int tokens) {
  return tokens <= 1 ? 1 : std::max(8, static_cast<int>(std::bit_ceil<unsigned>(tokens)));
}

std::string to_string(const OperationShape& shape) {
  const OperationKind kind = shape.kind;
  std::string text(kOperationNames[static_cast<int>(kind)]);
  if (shape.rows > 0)
    text += " " + std::to_string(shape.rows) + "x" + std::to_string(shape.columns);
  if (kind == kProduct || kind == kGatedProduct || kind == kExperts) {
    text += " " + std::string(weight_format(static_cast<WeightType>(shape.type)).name);
  } else if (kind == kStoreKeys || kind == kAttend) {
    text += " " + std::string(cache_type_name(static_cast<CacheType>(shape.type)));
  }
  return text;
}

Operation describe_rows(OperationKind kind, Rows rows) {
  return {{kind, token_class(rows.count)}, rows.bytes()};
}

Operation describe_copy(int64_t bytes) { return {{kCopy, 1}, 2 * bytes}; }

Operation describe_products(int tokens, std::span<const Product> products) {
  Operation operation{{kProduct, token_class(tokens)}};
  for (const Product& product : products) add_matrix(product.matrix, operation);
  return operation;
}

Operation describe_gated(int tokens, const Matrix& gate, const Matrix& up,
                         std::span<const Product> others) {
  Operation operation{{kGatedProduct, token_class(tokens)}};
  add_matrix(gate, operation);
  add_matrix(up, operation);
  for (const Product& product : others) add_matrix(product.matrix, operation);
  return operation;
}

Operation describe_experts(int tokens, const Experts& experts) {
  const double unused = std::pow(1 - static_cast<double>(experts.used) / experts.count, tokens);
  const int64_t bytes = experts.gate.bytes() + experts.up.bytes() + experts.down.bytes();
  return {{kExperts, token_class(tokens), static_cast<int>(experts.gate.type), experts.down.columns,
           experts.gate.columns},
          std::llround(static_cast<double>(bytes) * (1 - unused))};
}

Operation describe_delta_net(const Batch& batch, const StateLayout& layout) {
  int64_t passes = 0;  // over a state, which a tentative run does not write
  for (const Batch::Run& run : batch.runs) passes += run.is_tentative ? 1 : 2;
  const int64_t row_bytes =
      int64_t{sizeof(float)} * kDeltaHeadSize * (layout.mixed_heads() + 2 * layout.value_heads);
  return {{kDeltaNet, longest_run_class(batch), 0, layout.value_heads, kDeltaHeadSize},
          passes * layout.blocks() * kStateBlockBytes + std::ssize(batch.tokens) * row_bytes};
}

Operation describe_attention(OperationKind kind, const Batch& batch, Rows queries,
                             const KvLayout& layout, int window) {
  int64_t tokens = 0;
  for (const Batch::Run& run : batch.runs) {
    const Position first_seen = AttentionRule{window}.first_seen(batch, run.first_row);
    tokens += run.rows + (kind == kAttend ? batch.positions[run.first_row] - first_seen : 0);
  }
  return {{kind, longest_run_class(batch), static_cast<int>(layout.value_type),
           queries.width / layout.head_size, layout.head_size},
          queries.bytes() + tokens * layout.bytes() / kPageTokens};
}

}  // namespace ternd
