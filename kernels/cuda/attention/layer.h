#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/stream.h"
#include "kernels/gpu/work_plan.h"

// What the two kernels of attention know of a layer and of each other.
namespace ternd::cuda::flash {

using namespace gpu::flash;

enum Side { kKeys, kValues };

// The rows and columns of one operand of the tensor cores: a strip's tokens by as many dimensions.
inline constexpr int kFragmentSide = turbo::kStripTokens;
inline constexpr int kPageStrips = kPageTokens / turbo::kStripTokens;

// Codes become halves divided by this, so that their product with any scale is a finite half.
inline constexpr int kCodeUnit = 128;

struct TileFormat {
  int bits;
  int offset;  // within its head
  int strip_bytes;

  bool operator==(const TileFormat&) const = default;
};

struct Pages {
  const PageId* ids;
  int id_stride;  // in a table, from one page's entry to the next
  int id_offset;
  std::byte* first_page;
  int64_t page_stride;
  int head_bytes;
  TileFormat formats[2];

  bool is_turbo;
  std::byte* pool;
  std::byte* spills;  // [spill][head][side]
  int first_tile;
  int first_strip;
  int lead_pages;
  int precise_strip_bytes;
  int strips_per_lead_page;
  int tiles_per_tail_page;

  bool operator==(const Pages&) const = default;
};

// KeyBias, with a width of 0 outside a turbo cache.
struct Bias {
  const float* means;
  const float* page_angles;
  const float* slot_angles;
  int pairs;
  bool pairs_adjacent;
  int first_exact_pair;
  int end_exact_pair;
  int width;

  bool operator==(const Bias&) const = default;

  constexpr int padded_width() const { return round_up(width, kFragmentSide); }
  constexpr bool is_exact(int pair) const {
    return pair >= first_exact_pair && pair < end_exact_pair;
  }
};

// turbo::HeadRotation, with a bit for each sign.
struct Mixing {
  static constexpr int kWords = kMaxHeadSize / 32;

  int blocks;
  uint32_t negated[kWords];
  uint32_t squares[kWords];  // modulo blocks - 1

  bool operator==(const Mixing&) const = default;
};

// A prepared query is this header, then its values as halves, and then its products with the key
// bias.
struct alignas(16) QueryHeader {
  float factor;    // from a product with the halves to a score, in powers of two
  float unturned;  // what the bias that RoPE leaves alone adds to a score
};

// A partial result is a head of sums, and then this struct.
struct alignas(8) Softmax {
  float maximum;
  float total;
};

struct Layer {
  int heads;
  int group;
  int head_size;
  int rows;
  Pages pages;
  Bias bias;
  const float* scales[2];
  Mixing mixing;

  const RowPlan* row_plans;
  const Task* tasks;

  std::byte* queries;  // [head][row][member]
  float* partials;     // [head][partials_per_head]
  int partials_per_head;
  float* open_spans;  // [block][level below a task's own][query]
  int32_t* arrivals;  // [head][arrivals_per_head], zero between launches
  int arrivals_per_head;

  // These three are set only for `launch_spans`.
  float* output;
  const float* sinks;  // or null
  const float* gates;  // or null
  LaunchClock* clock;

  bool operator==(const Layer&) const = default;

  constexpr bool has_large_heads() const { return head_size > kMaxOrdinaryHeadSize; }

  constexpr int query_halves() const { return head_size + bias.padded_width(); }
  constexpr int query_bytes() const {
    return static_cast<int>(sizeof(QueryHeader) + query_halves() * sizeof(Half));
  }
  constexpr std::byte* query(int head, int number) const {
    return queries + (int64_t{head} * rows * group + number) * query_bytes();
  }

  // The padding keeps each partial result on a sector of 32 bytes.
  constexpr int partial_floats() const { return head_size + 8; }
  constexpr float* partial(int head, int number) const {
    return partials + (int64_t{head} * partials_per_head + number) * partial_floats();
  }
};

// The blocks that one multiprocessor holds at once.
constexpr int resident_span_blocks(int task_queries) { return task_queries == kNarrowTask ? 2 : 1; }
inline constexpr int kResidentOpenSpans = (kTopLevel - 1) * kWideTask;

bool fits_wide_tasks(const Gpu& device, const Layer& layer);

void launch_store(Stream& stream, const Layer& layer, const AttentionInput& input);
void launch_spans(Stream& stream, const Layer& layer, int task_queries);

}  // namespace ternd::cuda::flash
