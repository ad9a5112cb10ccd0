#pragma once

#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/arena.h"
#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/turbo_pages.h"

namespace ternd::cpu {

// The back end's operations on pages.
//
// A query meets its keys in spans of kSpanPages at fixed positions, and the spans' results are
// merged in order. So its bits are the same whether one thread takes them all or each takes some.
// A page or a span in which it sees nothing leaves them as they are.
class Attention {
 public:
  Attention(const KernelSet& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), turbo_(kernels) {}

  void rotate_and_store(const Batch& batch, const AttentionInput& input, const KvLayer& cache);
  void attend(const Batch& batch, Rows queries, const KvLayer& cache, Rows output);

 private:
  struct Operation;

  // Queries of one piece that share a key head. A query's number is row * group + member, for
  // the `group` query heads of one key head.
  struct QueryTile {
    int piece = 0;
    int kv_head = 0;
    int first_query = 0;
    int queries = 0;
    int first_page = 0;  // that any of them sees
    int end_page = 0;

    int first_span() const { return first_page / kSpanPages; }
    int spans() const { return divide_up(end_page, kSpanPages) - first_span(); }
  };

  struct SpanTask {
    int tile = 0;
    int span = 0;
    int64_t partial_offset = 0;  // in floats
  };

  void cut_into_pieces(const Batch& batch);
  void store_row(const Batch& batch, const AttentionInput& input, const KvLayer& cache, int piece,
                 int kv_head, int row) const;
  void plan_tiles(const Operation& operation);
  void attend_by_tile(const Operation& operation);
  int attend_by_span(const Operation& operation, int first_tile);
  void attend_span(const Operation& operation, const QueryTile& tile, int span,
                   float* partial) const;
  template <typename PartialOf>
  void merge_spans(const Operation& operation, const QueryTile& tile,
                   const PartialOf& partial_of) const;

  const KernelSet& kernels_;
  ThreadPool& pool_;
  TurboPages turbo_;
  std::vector<Piece> pieces_;
  std::vector<QueryTile> tiles_;
  std::vector<SpanTask> span_tasks_;
  Scratch partials_;
};

}  // namespace ternd::cpu
