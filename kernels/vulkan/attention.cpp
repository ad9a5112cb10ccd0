#include "kernels/vulkan/attention.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "kernels/reference/turbo_codec.h"
#include "kernels/vulkan/rows.h"

namespace ternd::vulkan {
namespace {

constexpr int kStoreThreads = 64;
constexpr int kMostTaskQueries = 8;
constexpr int kTreeLevels = 2;  // see shaders/partial.glsl

// What a group's queries and weights may take, beside its other 11 KiB of shared memory.
constexpr int kMostQueryBytes = 21 << 10;

// A multiply-add of floats takes as long as this many of packed bytes.
constexpr int kFloatCost = 4;

float score_scale(int head_size) {
  return std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(head_size));
}

int bias_quads(const KvLayer& cache) {
  return cache.layout.is_turbo() ? cache.turbo.bias.width() / 4 : 0;
}

int query_bytes(const KvLayer& cache) {
  return 4 * cache.layout.head_size + 16 * (bias_quads(cache) + (cache.layout.is_turbo() ? 1 : 0));
}

shader::KeyBiasAngles describe_angles(const KvLayer& cache) {
  if (!cache.layout.is_turbo()) return {};
  const KeyBias& bias = cache.turbo.bias;
  return {address(bias.page_angles), address(bias.slot_angles), bias.first_exact_pair,
          bias.end_exact_pair};
}

// `runs` have any number of queries.
void attend_openly(Stream& stream, std::span<const shader::OpenTask> runs,
                   const EncoderHeads& heads, Rows output) {
  std::vector<shader::OpenTask> tasks;
  int64_t work = 0;
  const auto launch = [&] {
    stream.launch({kAttendOpenlyShader, shader::kTileTokens, {heads.head_size / 4}},
                  {static_cast<int>(tasks.size()), output.width / heads.head_size},
                  shader::OpenAttention{stream.stage(tasks), address(heads.queries),
                                        address(heads.keys), address(heads.values), address(output),
                                        output.width, score_scale(heads.head_size)});
    stream.count_work(std::exchange(work, 0));
    tasks.clear();
  };
  for (const shader::OpenTask& run : runs) {
    for (int done = 0; done < run.queries; done += kMostTaskQueries) {
      if (work >= stream.card().submission_work) launch();
      tasks.push_back({run.first_query + done, std::min(kMostTaskQueries, run.queries - done),
                       run.first_key, run.keys});
      work += int64_t{2} * kFloatCost * kMostTaskQueries * run.keys * output.width;
    }
  }
  launch();
}

}  // namespace

void Attention::begin_step(const Batch& batch, Address page_ids) {
  batch_ = &batch;
  page_ids_ = page_ids;
  step_plans_ = 0;
  stored_plan_ = nullptr;
}

void Attention::rotate_and_store(const AttentionInput& input, const KvLayer& cache) {
  const KvLayout& layout = cache.layout;
  const int rows = input.queries.count;
  TERND_CHECK(rows == std::ssize(batch_->tokens));
  TERND_CHECK(cache.page_stride % 16 == 0 && cache.first_page.offset % 16 == 0);
  if (rows == 0) return;
  const int members = input.queries.width / input.keys.width;
  const int head_queries = rows * members;

  // What the step's rows need comes first, and partial results get whatever is left.
  ScratchPlan parts;
  const int64_t queries = parts.add(int64_t{layout.heads} * head_queries * query_bytes(cache));
  const int most_spills =
      gpu::flash::WorkPlan::most_spills(rows, static_cast<int>(batch_->runs.size()));
  const int64_t spills = parts.add(
      layout.is_turbo() ? std::max(most_spills, 0) * layout.precise_tile_bytes() * layout.tiles()
                        : 0);
  const int64_t partial_bytes = int64_t{layout.heads} * (layout.head_size + 4) * sizeof(float);
  const auto head_partials = static_cast<int>(
      std::max<int64_t>(head_queries, (Stream::kScratchBytes - parts.bytes()) / partial_bytes));
  const Address scratch = stream_.scratch(parts.bytes() + head_partials * partial_bytes);

  stored_plan_ = &find_plan({.group = members,
                             .blocks = divide_up(stream_.card().resident_groups, layout.heads),
                             .spare_partials = head_partials - head_queries,
                             .task_queries = choose_task_queries(input.queries, cache),
                             .window = cache.rule.window,
                             .sees_joined_rows = cache.rule.sees_joined_rows,
                             .has_window_pages = cache.window_page.count > 0,
                             .top_level = kTreeLevels},
                            layout);
  mixing_ = layout.is_turbo() ? mixing_of(layout.head_size) : Mixing{};
  walk_ = {.pages = map_pages(cache, scratch + spills),
           .bias = describe_angles(cache),
           .rows = stored_plan_->rows,
           .queries = scratch + queries,
           .partials = scratch + parts.bytes(),
           .head_queries = head_queries,
           .head_partials = head_partials};

  const TurboLayer& constants = cache.turbo;
  const int first_head = input.keys.count == 0 ? 2 * layout.heads : 0;
  const shader::HeadStore store{
      .sources = {normed_rows(input.keys, input.key_norm),
                  normed_rows(input.values, input.value_norm),
                  normed_rows(input.queries, input.query_norm)},
      .pages = walk_.pages,
      .bias = walk_.bias,
      .rows = walk_.rows,
      .angles = address(input.rotation.angles),
      .means = address(constants.bias.means),
      .scales = {address(constants.key_scales), address(constants.value_scales)},
      .mixing = mixing_.table,
      .queries = walk_.queries,
      .head_queries = head_queries,
      .first_head = first_head,
      .rope_pairs = input.rotation.angles.width / 2,
      .rope_is_adjacent = input.rotation.pairs_adjacent ? 1 : 0,
      .bias_pairs = constants.bias.pairs.count,
      .bias_is_adjacent = constants.bias.pairs.adjacent ? 1 : 0,
      .level_unit = turbo::largest_deviation(code_bits(layout.value_type)) / turbo::kLargestLevel,
      .score_scale = score_scale(layout.head_size)};
  stream_.launch(layer_variant(kStoreHeadsShader, kStoreThreads, cache),
                 {(2 + members) * layout.heads - first_head, rows},
                 shader::StagedParameters{stream_.stage(std::span(&store, 1))});
}

void Attention::attend(const KvLayer& cache, Rows output, const std::optional<Rows>& gates) {
  if (batch_->tokens.empty()) return;
  TERND_CHECK(stored_plan_ != nullptr && walk_.pages.layer_offset == cache.first_page.offset);
  const KvLayout& layout = cache.layout;
  const gpu::flash::Resources& resources = stored_plan_->resources;
  const Variant walking =
      layer_variant(kAttendSpansShader, shader::kTileTokens, cache).add({resources.task_queries});
  for (const TaskList& list : stored_plan_->lists) {
    walk_.tasks = list.tasks;
    stream_.launch(walking, {2 * resources.blocks, layout.heads}, walk_);
    stream_.count_work(list.work);
  }
  const int threads = std::max(kStoreThreads, layout.head_size / 4);
  stream_.launch(layer_variant(kMergeSpansShader, threads, cache),
                 {layout.heads * resources.group, static_cast<int>(batch_->tokens.size())},
                 shader::SpanMerge{.rows = walk_.rows,
                                   .partials = walk_.partials,
                                   .sinks = address(cache.rule.sinks),
                                   .value_scales = address(cache.turbo.value_scales),
                                   .mixing = mixing_.table,
                                   .gates = address(gates),
                                   .outputs = address(output),
                                   .head_partials = walk_.head_partials});
}

// The constants are those of shaders/pages.glsl.
Variant Attention::layer_variant(const Shader& of, int threads, const KvLayer& cache) const {
  const KvLayout& layout = cache.layout;
  std::array<int32_t, 4> levels{};
  if (layout.is_turbo()) {
    const std::span<const int8_t> bytes = turbo::levels_of(code_bits(layout.value_type));
    std::memcpy(levels.data(), bytes.data(), bytes.size());
  }
  return {of,
          threads,
          {layout.head_size, layout.heads, stored_plan_->resources.group,
           code_bits(layout.key_type), code_bits(layout.value_type), bias_quads(cache),
           mixing_.blocks, levels[0], levels[1], levels[2], levels[3]}};
}

shader::PageMap Attention::map_pages(const KvLayer& cache, Address own_spills) {
  const KvLayout& layout = cache.layout;
  const TurboLayer& constants = cache.turbo;
  TERND_CHECK(!layout.is_turbo() || constants.pool == Buffer{cache.first_page.allocation});
  return {.ids = page_ids_,
          .addresses = stream_.table_of(cache.first_page, cache.page_stride),
          .spills = constants.spills ? address(*constants.spills) : own_spills,
          .layer_offset = static_cast<int>(cache.first_page.offset),
          .table_step = std::max(cache.window_page.count, 1),
          .table_offset = cache.window_page.index,
          .first_tile = constants.first_tile,
          .first_strip = constants.first_strip,
          .lead_pages = constants.lead_pages,
          .tiles_per_page = static_cast<int>(cache.page_stride / layout.precise_tile_bytes()),
          .strips_per_page = static_cast<int>(cache.page_stride / layout.precise_strip_bytes())};
}

const Attention::Mixing& Attention::mixing_of(int head_size) {
  if (const auto known = mixings_.find(head_size); known != mixings_.end()) return known->second;
  const turbo::HeadRotation rotation(head_size);
  std::vector<float> table(rotation.signs().begin(), rotation.signs().end());
  table.insert(table.end(), rotation.paley().begin(), rotation.paley().end());
  return mixings_[head_size] = {stream_.keep(std::as_bytes(std::span(table))), rotation.blocks()};
}

// The plan is made when the keys are stored, but the choice is that of the operation that follows.
int Attention::choose_task_queries(Rows queries, const KvLayer& cache) {
  const KvLayout& layout = cache.layout;
  const OperationShape shape =
      describe_attention(OperationKind::kAttend, *batch_, queries, layout, cache.rule.window).shape;
  int most =
      std::min(kMostTaskQueries,
               static_cast<int>(std::bit_ceil<unsigned>(shape.tokens * shape.rows / layout.heads)));
  while (most * (query_bytes(cache) + shader::kTileTokens * 4) > kMostQueryBytes ||
         most * layout.head_size > kMostTaskQueries * kMaxOrdinaryHeadSize) {
    most /= 2;
  }
  if (most <= 2) return most;
  return std::min(most,
                  Stream::tuned(KnobId::kTaskQueries, stream_.tuning().of(shape)).value_or(most));
}

const Attention::StagedPlan& Attention::find_plan(const gpu::flash::Resources& resources,
                                                  const KvLayout& layout) {
  for (size_t index = 0; index < step_plans_; ++index) {
    if (plans_[index].resources == resources) return plans_[index];
  }
  if (step_plans_ == plans_.size()) plans_.emplace_back();
  StagedPlan& staged = plans_[step_plans_++];
  staged.resources = resources;
  plan_.make(*batch_, resources);
  rows_.clear();
  for (const gpu::flash::RowPlan& row : plan_.rows()) {
    rows_.push_back({row.place.position, row.first_seen, row.last_seen, row.place.page_table,
                     row.place.precise_table, row.place.spill, row.tail_spill, row.tail_end});
  }
  stage_tasks(layout, staged);
  staged.rows = stream_.stage(rows_);
  return staged;
}

// It also tells each row where its partial results will be.
void Attention::stage_tasks(const KvLayout& layout, StagedPlan& staged) {
  const int members = staged.resources.group;
  const int64_t tile_work = int64_t{2} * kFloatCost * staged.resources.task_queries *
                            shader::kTileTokens * layout.heads * layout.head_size;
  staged.lists.clear();
  tasks_.clear();
  int64_t work = 0;
  const auto end_list = [&] {
    tasks_.front().list_length = static_cast<int>(tasks_.size());
    staged.lists.push_back({stream_.stage(tasks_), std::exchange(work, 0)});
    tasks_.clear();
  };
  for (const gpu::flash::Task& task : plan_.tasks()) {
    if (work >= stream_.card().submission_work) end_list();
    tasks_.push_back(
        {task.first_query, task.queries, task.first_tile, task.end_tile, task.first_partial});
    work += (task.end_tile - task.first_tile) * tile_work;
    if (task.span > 0) continue;
    for (int row = divide_up(task.first_query, members);
         row * members < task.first_query + task.queries; ++row) {
      shader::AttendingRow& own = rows_[row];
      own.first_partial = task.first_partial + row * members - task.first_query;
      own.partial_stride = task.partial_stride;
      own.spans = task.spans;
      own.span_tiles = gpu::flash::span_tiles(task.level);
      own.first_span = task.first_tile / own.span_tiles;
    }
  }
  end_list();
}

void attend_within_runs(Stream& stream, const Batch& batch, const EncoderHeads& heads,
                        Rows output) {
  std::vector<shader::OpenTask> runs;
  for (const Batch::Run& run : batch.runs)
    runs.push_back({run.first_row, run.rows, run.first_row, run.rows});
  attend_openly(stream, runs, heads, output);
}

void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output) {
  const shader::OpenTask all{0, heads.queries.count, 0, heads.keys.count};
  attend_openly(stream, {&all, 1}, heads, output);
}

}  // namespace ternd::vulkan
