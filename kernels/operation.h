#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

// A Backend's operations as data, by which they are profiled and tuned.
namespace ternd {

enum class OperationKind {
  kEmbed,
  kAngles,
  kConcatenate,
  kProduct,
  kGatedProduct,
  kExperts,
  kDeltaNet,
  kStoreKeys,
  kAttend,
  kGather,
  kCopy,
  kSample,
  kLayerNorm,
  kAttendWithinRuns,
  kAverage,
  kAddRows,
  kMapValues,
  kRotateHeads,
  kAttendToAll,
  kConvolve,
  kListedProduct,
};

inline constexpr std::string_view kOperationNames[] = {"embed",         "angles",
                                                       "concatenate",   "product",
                                                       "gated_product", "experts",
                                                       "delta_net",     "store_keys",
                                                       "attend",        "gather",
                                                       "copy",          "sample",
                                                       "layer_norm",    "attend_within_runs",
                                                       "average",       "add_rows",
                                                       "map_values",    "rotate_heads",
                                                       "attend_to_all", "convolve",
                                                       "listed_product"};

// What the speed of an operation depends on. The same operation of each layer has the same shape.
struct OperationShape {
  OperationKind kind = OperationKind::kCopy;
  int tokens = 0;   // from `token_class`
  int type = 0;     // a WeightType for an operation on weights, and a CacheType for attention
  int rows = 0;     // of the weights, or the number of heads
  int columns = 0;  // of the weights, or the size of a head

  auto operator<=>(const OperationShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Operation {
  OperationShape shape;
  int64_t bytes = 0;  // the least that it must move to and from memory
};

// One run of an operation.
struct OperationTime {
  Operation operation;
  int launches = 0;
  double seconds = 0;
  double idle_seconds = 0;  // the gaps before its launches
};

// Steps of about as many tokens count as one shape: 1, 8, 16, 32 and so on.
int token_class(int tokens);

// Such as "product 5120x17408 PQ2_0".
std::string to_string(const OperationShape& shape);

// Describes an operation that only reads or writes these rows.
Operation describe_rows(OperationKind kind, Rows rows);
Operation describe_copy(int64_t bytes);

Operation describe_products(int tokens, std::span<const Product> products);
Operation describe_gated(int tokens, const Matrix& gate, const Matrix& up,
                         std::span<const Product> others);

// Its bytes are those of the experts that the tokens would reach if they chose at random.
Operation describe_experts(int tokens, const Experts& experts);

// The shapes of these two count the tokens of the batch's longest run.
Operation describe_delta_net(const Batch& batch, const StateLayout& layout);
Operation describe_attention(OperationKind kind, const Batch& batch, Rows queries,
                             const KvLayout& layout, int window = 0);

}  // namespace ternd
