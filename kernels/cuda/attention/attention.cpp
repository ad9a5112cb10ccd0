#include "kernels/cuda/attention/attention.h"

#include <algorithm>
#include <bit>

#include "kernels/check.h"
#include "kernels/reference/turbo_codec.h"

namespace ternd::cuda {
namespace {

using flash::kPageStrips;

flash::TileFormat tile_format(const KvLayout& layout, CacheType type, int64_t offset) {
  return {code_bits(type), static_cast<int>(offset),
          static_cast<int>(layout.tile_bytes(type) / kPageStrips)};
}

flash::Mixing describe_mixing(const turbo::HeadRotation& rotation) {
  flash::Mixing mixing{.blocks = rotation.blocks()};
  for (int k = 0; k < rotation.head_size(); ++k) {
    if (rotation.signs()[k] < 0) mixing.negated[k / 32] |= 1U << k % 32;
  }
  // After its first column, the second row of Paley's matrix is positive at the squares.
  for (int k = 0; k < mixing.blocks - 1; ++k) {
    if (rotation.paley()[mixing.blocks + 1 + k] > 0) mixing.squares[k / 32] |= 1U << k % 32;
  }
  return mixing;
}

}  // namespace

void Attention::begin_step(const Batch& batch, const Step& step) {
  batch_ = &batch;
  step_ = step;
  task_queries_ = 0;
  staged_plans_.clear();
}

void Attention::rotate_and_store(const AttentionInput& input, const KvLayer& cache) {
  const KvLayout& layout = cache.layout;
  TERND_CHECK(input.queries.count == step_.row_count);
  TERND_CHECK(cache.page_stride % 16 == 0 && cache.first_page.offset % 16 == 0);
  if (step_.row_count == 0) return;
  layer_.heads = layout.heads;
  layer_.group = input.queries.width / input.keys.width;
  layer_.head_size = layout.head_size;
  layer_.rows = step_.row_count;
  layer_.pages = {.ids = step_.pages,
                  .id_stride = std::max(cache.window_page.count, 1),
                  .id_offset = cache.window_page.index,
                  .first_page = address(cache.first_page),
                  .page_stride = cache.page_stride,
                  .head_bytes = static_cast<int>(layout.head_bytes()),
                  .formats = {tile_format(layout, layout.key_type, 0),
                              tile_format(layout, layout.value_type, layout.key_bytes())}};
  layer_.bias = {};
  if (layout.is_turbo()) describe_turbo(cache);
  divide_scratch(cache);
  task_queries_ = choose_task_queries(input.queries, layout);
  plan(cache);
  flash::launch_store(stream_, layer_, input);
}

void Attention::attend(Rows queries, const KvLayer& cache, Rows output, std::optional<Rows> gates) {
  if (step_.row_count == 0) return;
  TERND_CHECK(task_queries_ > 0 && queries.count == layer_.rows &&
              address(cache.first_page) == layer_.pages.first_page);
  flash::Layer layer = layer_;
  layer.output = address(output);
  layer.sinks = floats_of(cache.rule.sinks);
  layer.gates = gates ? address(*gates) : nullptr;
  flash::launch_spans(stream_, layer, task_queries_);
}

void Attention::describe_turbo(const KvLayer& cache) {
  const TurboLayer& constants = cache.turbo;
  const int64_t tile_bytes = cache.layout.precise_tile_bytes();
  flash::Pages& pages = layer_.pages;
  pages.is_turbo = true;
  pages.pool = address(constants.pool);
  pages.first_tile = constants.first_tile;
  pages.first_strip = constants.first_strip;
  pages.lead_pages = constants.lead_pages;
  pages.precise_strip_bytes = static_cast<int>(tile_bytes / kPageStrips);
  pages.strips_per_lead_page = static_cast<int>(cache.page_stride / pages.precise_strip_bytes);
  pages.tiles_per_tail_page = static_cast<int>(cache.page_stride / tile_bytes);

  const KeyBias& bias = constants.bias;
  layer_.bias = {.means = address<float>(bias.means),
                 .page_angles = address<float>(bias.page_angles),
                 .slot_angles = address<float>(bias.slot_angles),
                 .pairs = bias.pairs.count,
                 .pairs_adjacent = bias.pairs.adjacent,
                 .first_exact_pair = bias.first_exact_pair,
                 .end_exact_pair = bias.end_exact_pair,
                 .width = bias.width()};
  layer_.scales[flash::kKeys] = address<float>(constants.key_scales);
  layer_.scales[flash::kValues] = address<float>(constants.value_scales);
  const auto [entry, is_new] = mixings_.try_emplace(layer_.head_size);
  if (is_new) entry->second = describe_mixing(turbo::HeadRotation(layer_.head_size));
  layer_.mixing = entry->second;
}

// What the step's rows need comes first, and partial results get whatever is left.
void Attention::divide_scratch(const KvLayer& cache) {
  const int64_t queries = int64_t{layer_.rows} * layer_.group;
  const int64_t partial_bytes = layer_.partial_floats() * int64_t{sizeof(float)};
  const int64_t spill_bytes =
      int64_t{2} * layer_.heads * kPageStrips * layer_.pages.precise_strip_bytes;
  const auto after = [](int64_t offset, int64_t bytes) {
    return round_up<int64_t>(offset + bytes, 256);
  };
  const int64_t spills = after(0, layer_.heads * queries * layer_.query_bytes());
  const int64_t open_spans =
      after(spills, spill_bytes * flash::WorkPlan::most_spills(step_.row_count, step_.run_count));
  const int64_t partials = after(
      open_spans, partial_bytes * flash::kResidentOpenSpans * stream_.device().multiprocessors);
  layer_.partials_per_head = static_cast<int>(
      std::max(queries, (Stream::kScratchBytes - partials) / partial_bytes / layer_.heads));

  std::byte* scratch =
      stream_.scratch(partials + partial_bytes * layer_.partials_per_head * layer_.heads);
  layer_.queries = scratch;
  layer_.pages.spills = cache.turbo.spills ? address(*cache.turbo.spills) : scratch + spills;
  layer_.open_spans = reinterpret_cast<float*>(scratch + open_spans);
  layer_.partials = reinterpret_cast<float*>(scratch + partials);
}

// The plan is made when the keys are stored, but the choice is that of the operation that follows.
int Attention::choose_task_queries(Rows queries, const KvLayout& layout) {
  constexpr int kPromptRows = 256;
  if (layer_.has_large_heads()) return flash::kLargeHeadTask;
  const OperationShape shape =
      describe_attention(OperationKind::kAttend, *batch_, queries, layout).shape;
  if (shape.tokens * layer_.group <= flash::kNarrowTask ||
      !fits_wide_tasks(stream_.device(), layer_)) {
    return flash::kNarrowTask;
  }
  return stream_.tuned(KnobId::kTaskQueries, shape)
      .value_or(shape.tokens >= kPromptRows ? flash::kWideTask : flash::kNarrowTask);
}

void Attention::plan(const KvLayer& cache) {
  const int blocks = flash::resident_span_blocks(task_queries_) * stream_.device().multiprocessors;
  const flash::Resources resources{
      .group = layer_.group,
      .blocks = divide_up(blocks, layer_.heads),
      .spare_partials = layer_.partials_per_head - layer_.rows * layer_.group,
      .task_queries = task_queries_,
      .window = cache.rule.window,
      .sees_joined_rows = cache.rule.sees_joined_rows,
      .has_window_pages = cache.window_page.count > 0};
  const auto found = std::ranges::find_if(staged_plans_, [&](const StagedPlan& staged) {
    return staged.resources == resources && staged.heads == layer_.heads;
  });
  const StagedPlan& staged =
      found != staged_plans_.end() ? *found : staged_plans_.emplace_back(stage_plan(resources));
  layer_.row_plans = staged.rows;
  layer_.tasks = staged.tasks;
  layer_.arrivals = staged.arrivals;
  layer_.arrivals_per_head = staged.arrivals_per_head;
}

Attention::StagedPlan Attention::stage_plan(const flash::Resources& resources) {
  plan_.make(*batch_, resources);
  StagedPlan staged{resources, layer_.heads, stream_.stage(std::span(plan_.rows())),
                    stream_.stage(std::span(plan_.tasks()))};
  // Rounded up, so that the launch stays the same while the context grows.
  staged.arrivals_per_head =
      static_cast<int>(std::bit_ceil<unsigned>(std::max(plan_.arrivals(), 64)));
  const int counters = staged.arrivals_per_head * layer_.heads;
  const Stream::Staged<int32_t> arrivals = stream_.stage_array<int32_t>(counters);
  std::fill_n(arrivals.host, counters, 0);
  staged.arrivals = arrivals.device;
  return staged;
}

}  // namespace ternd::cuda
