#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/activation.h"
#include "kernels/kv_layout.h"
#include "kernels/reference/turbo_attention.h"
#include "kernels/state_layout.h"
#include "kernels/types.h"
#include "kernels/weight_format.h"

// What an instruction set supplies to the CPU back end: single-threaded functions on plain memory.
namespace ternd::cpu {

// A matrix is a list of panels, each of this many rows of Matrix::row_bytes.
inline constexpr int kPanelRows = 16;

// Products take at most this many tokens at a time, to keep their activations in cache.
inline constexpr int kMaxProductTokens = 128;

// Room for one panel's sums.
inline constexpr int kPanelSums = kMaxProductTokens * kPanelRows;

// A product by table lookup takes tokens in groups of kTableTokens, and a band of panels at a time.
inline constexpr int kTableTokens = 16;
inline constexpr int kMostBandPanels = 64;
inline constexpr int kTableSums = kTableTokens * kPanelRows;

struct Band {
  const std::byte* first_panel;
  int panels;
  int columns;
  const std::byte* activations;  // of the first token; those of the others follow it
  int tokens;
  float* sums;      // [group][panel][kTableTokens][kPanelRows]
  void* workspace;  // 64-byte aligned
};

// A second way to the same bits, for the types of one or two bits. The panels are the same, and the
// first two functions are as MatrixKernels describes them.
struct TableKernels {
  int64_t (*activation_bytes)(int columns) = nullptr;
  void (*prepare)(const float* input, int columns, int token, int tokens,
                  std::byte* activations) = nullptr;
  void (*multiply)(const Band& band) = nullptr;
  int64_t workspace_bytes = 0;
  // How many times as fast as multiplication it is on full groups of tokens. 0 if there is none.
  float speedup = 0;
};

// Products with one type of weights. The layouts of panels and activations are the kernels' own.
struct MatrixKernels {
  // `rows` holds kPanelRows rows as GGUF stores them.
  void (*pack_panel)(const std::byte* rows, int columns, std::byte* panel);
  void (*read_row)(const std::byte* panel, int row, int columns, float* weights);

  int64_t (*activation_bytes)(int columns);  // for each token
  // Fills in one token of activations that will hold `tokens`.
  void (*prepare)(const float* input, int columns, int token, int tokens, std::byte* activations);

  // Sets sums[token][kPanelRows], which is 64-byte aligned.
  void (*multiply)(const std::byte* panel, int columns, const std::byte* activations, int tokens,
                   float* sums);

  // The same for `panel` and the next, whose sums start at kPanelSums. It is null unless that is
  // quicker than one at a time, and takes no fewer tokens than this.
  decltype(multiply) multiply_pair = nullptr;
  int fewest_pair_tokens = 0;

  TableKernels tables;

  bool pairs_panels(int tokens) const {
    return multiply_pair != nullptr && tokens >= fewest_pair_tokens;
  }
};

inline constexpr int kMaxSpanQueries = 132;
inline constexpr int kSpanPages = 8;

// Queries of one sequence and key head, against a run of whole pages.
struct AttentionSpan {
  const float* queries;  // [query_count][head_size], already scaled
  // Both are [query_count], and ascend. A query sees the keys [first, count), of which the span may
  // hold none.
  const int* first_keys;
  const int* key_counts;
  int query_count;
  const PageId* pages;
  int page_count;
  const std::byte* keys;  // this head's tiles in page 0 of the pool
  const std::byte* values;
  int64_t page_stride;
  KvLayout layout;
};

// Some consecutive tokens of one value head, for one strip of its state.
struct DeltaRule {
  const float*
      queries;  // each token's is `input_stride` floats after the last, as are the next two
  const float* keys;
  const float* values;  // the strip's columns
  int input_stride;
  const float* decays;  // [tokens]
  const float* betas;   // [tokens]
  float* outputs;       // the strip's columns
  int output_stride;
  int tokens;
  float* state;             // [kDeltaHeadSize][kStateStripColumns]
  const float* next_state;  // is wanted next
};

// For the types that have a CompactForm. Such a panel is expanded each time that it is used.
struct CompactKernels {
  // `rows` holds kPanelRows rows as GGUF stores them.
  void (*pack_panel)(WeightType type, const std::byte* rows, int columns, std::byte* compact);
  // Gives what MatrixKernels::pack_panel would.
  void (*expand_panel)(WeightType type, const std::byte* compact, int columns, std::byte* panel);
};

struct EncoderKernels;

struct KernelSet {
  const char* name;
  MatrixKernels (*float_matrix)(WeightType type);
  MatrixKernels (*integer_matrix)(WeightType type);
  CompactKernels compact;

  // gate = gating(gate, up), for a multiple of kPanelRows values.
  using Gate = void (*)(float* gate, const float* up, int count);
  Gate gate_with_silu;
  Gate gate_with_gelu;
  Gate gate_with_clamps;

  void (*take_tanh)(float* values, int count);  // likewise

  // values *= sigmoid(gates), likewise.
  void (*gate_with_sigmoid)(float* values, const float* gates, int count);

  // The normalised transform of each block, in place.
  void (*hadamard)(float* values, int count, int block);

  // reference::quantize_group, for a multiple of 16 values.
  float (*quantize)(const float* values, int count, int8_t* integers);

  void (*delta_rule)(const DeltaRule& rule);

  // Write one head of the token in `slot` to a tile.
  void (*store_key)(CacheType type, const float* key, int head_size, int slot, std::byte* tile);
  void (*store_value)(CacheType type, const float* value, int head_size, int slot, std::byte* tile);

  void (*attend)(const AttentionSpan& span, const PartialAttention& result);
  void (*attend_turbo)(const turbo::Span& span, const PartialAttention& result);

  const EncoderKernels* encoder;

  MatrixKernels matrix(WeightType type) const;
  Gate gate(Gating gating) const;
};

// Scalar code that runs anywhere, and specifies the others.
const KernelSet& reference_kernels();

// For tests and benchmarks: the fastest usable set, or the one that TERND_CPU_KERNELS names.
const KernelSet& fastest_kernels();

}  // namespace ternd::cpu
