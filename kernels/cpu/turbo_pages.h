#pragma once

#include <map>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::cpu {

// The rows of one run that fall in one page.
struct Piece {
  const Batch::Run* run = nullptr;
  int first_row = 0;
  int rows = 0;
};

// What attention does differently for one layer of a turbo cache, between one `begin` and the next.
//
// A query reads its own page from a precise copy. The sequence's tail pages hold that copy for the
// last page of its run; for the run's earlier pages it is in scratch memory, or in the layer's own.
class TurboPages {
 public:
  explicit TurboPages(const KernelSet& kernels) : kernels_(kernels) {}

  // Keeps its arguments. The rest may then be called from any thread, for different heads or rows.
  void begin(const Batch& batch, std::span<const Piece> pieces, const KvLayer& cache, int group);

  // Before any `store` of that head.
  void rescue_tails(int kv_head) const;

  // These two take heads after RoPE, and overwrite them.
  void store(int piece, int row, int kv_head, float* key, float* value) const;
  void prepare_query(int row, int query_head, float* query) const;

  // Queries [first_query, + queries) of the piece, numbered as row * group + member, against
  // `page_count` pages from `first_page`. The outputs are still rotated.
  struct Range {
    int piece, kv_head, first_query, queries, first_page, page_count;
  };
  void attend(const Range& range, const PartialAttention& result) const;

  // Takes a query's final output out of the rotated domain.
  void restore_output(int kv_head, float* output) const;

 private:
  struct Constants {
    const float* key_bias;
    const float* key_scales;
    const float* value_scales;
  };

  Constants constants(int kv_head) const;
  turbo::BiasAngles bias_angles() const;
  void subtract_key_bias(const float* bias, Position position, float* key) const;
  void store_side(turbo::Side side, int piece, int row, int kv_head, float* head, float sign) const;

  std::byte* precise_copy(int table, int number, int64_t bytes) const;
  std::byte* packed_tile(int piece, int page_index, int kv_head, turbo::Side side) const;
  std::byte* sink_strip(const Batch::Run& run, int kv_head, turbo::Side side) const;
  std::byte* tail_tile(const Batch::Run& run, int kv_head, turbo::Side side) const;
  std::byte* precise_tile(int piece, int kv_head, turbo::Side side) const;

  const KernelSet& kernels_;
  std::map<int, turbo::HeadRotation> rotations_;  // by head size
  const turbo::HeadRotation* rotation_ = nullptr;
  const Batch* batch_ = nullptr;
  std::span<const Piece> pieces_;
  KvLayer cache_;
  int group_ = 0;
  std::vector<std::byte*> spilled_;  // each piece's precise tiles, or null if they are the tail's
  turbo::Query* queries_ = nullptr;  // [kv head][row][member]
  Scratch tile_memory_;
  Scratch query_memory_;
};

}  // namespace ternd::cpu
