#include "engine/model/model_runner.h"

#include <algorithm>

#include "engine/model/calibration/turbo_constants.h"
#include "engine/model/expert_cache.h"
#include "engine/model/lone_pages.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// What PCIe 3.0 x16 gives with pinned memory.
constexpr double kBusBytesPerSecond = 12e9;

// What one core copies, where some of the memory is touched for the first time.
constexpr double kCoreCopyBytesPerSecond = 3e9;

bool has_own_cache(const LayerSpec& layer) {
  return layer.attention() != nullptr && !layer.attention()->cache_layer;
}

}  // namespace

RunnerLimits RunnerPlan::limits(const ModelSpec& model) const {
  return {.pages = pages,
          .state_pages = state.state_pages,
          .context = context,
          .step_tokens = layout.step_tokens,
          .vocabulary = model.vocabulary,
          .lead_pages = state.lead_pages,
          .tail_pages = state.tail_pages,
          .verified_rows = verified_rows,
          .vector_size = model.vector_size(),
          .window_tokens = state.window.tokens,
          .window_pages = state.window.pages,
          .layers = model.layer_count(),
          .joins_media = model.joins_media(),
          .prefers_whole_steps = layout.caches_experts(),
          .pipelined_stages = layout.is_pipelined() ? static_cast<int>(layout.stages.size()) : 1};
}

ModelRunner::ModelRunner(Backends backends, const ModelSpec& model, const Weights& weights,
                         const RunnerPlan& plan)
    : backends_(std::move(backends)),
      limits_(plan.limits(model)),
      page_bytes_(plan.state.page_bytes),
      rules_{limits_.lead_pages, limits_.window_pages, model.rope.follows_grids()},
      width_(model.width),
      cached_layers_(static_cast<int>(std::ranges::count_if(model.layers, has_own_cache))),
      costs_(PassCosts::of(model, weights, plan.state, limits_.step_tokens)),
      expert_caches_(weights.expert_caches),
      mover_(plan.pages),
      pipeline_(plan.layout.first_embedding_stage()) {
  // A turbo cache is calibrated alike however small it is, which may take pages beyond the plan's.
  const int least_pages =
      limits_.lead_pages > 0 ? LonePages::count(limits_, kCalibrationTokens) : 0;
  for (const Stage& stage : plan.layout.stages) {
    Backend& backend = *backends_[stage.device];
    const auto pool =
        DevicePages::allocate(backend, plan.state.stage_page_bytes[pipeline_.stages().size()],
                              std::max(plan.pages, least_pages));
    mover_.add_stage(backend, pool);
    Backend* experts =
        stage.remote_expert_layers > 0 ? backends_[stage.expert_device].get() : nullptr;
    const Transformer::Site site{.backend = backend,
                                 .stage = stage,
                                 .pool = pool,
                                 .state = plan.state.parts,
                                 .step_tokens = limits_.step_tokens,
                                 .verified_rows = plan.verified_rows,
                                 .context = std::max(plan.context, kCalibrationTokens),
                                 .expert_backend = experts};
    pipeline_.add_stage(backend, pool, Transformer(model, weights, site));
  }
}

void ModelRunner::add_ram_tier(int pages) {
  mover_.allocate_ram_tier(pages);
  limits_.host_pages = pages;
  limits_.host_copy_seconds = static_cast<double>(page_bytes_) / kBusBytesPerSecond;
}

void ModelRunner::add_disk_tier(std::unique_ptr<PageStore> store) {
  store_ = std::move(store);
  mover_.add_slots(*store_, limits_.pages + limits_.host_pages);
  limits_.disk_slots = store_->slots();
  if (limits_.host_pages > 0) return;
  limits_.host_copy_seconds = static_cast<double>(page_bytes_) / kCoreCopyBytesPerSecond;
}

ExpertCacheStats ModelRunner::expert_cache_stats() const {
  ExpertCacheStats sum;
  for (const auto& cache : expert_caches_) {
    const auto [bytes, hits, misses, copied_bytes] = cache->stats();
    sum = {sum.bytes + bytes, sum.hits + hits, sum.misses + misses,
           sum.copied_bytes + copied_bytes};
  }
  return sum;
}

void ModelRunner::attach(std::unique_ptr<Drafter> drafter, StepObserver* observer) {
  drafter_ = std::move(drafter);
  observer_ = observer;
  pipeline_.set_observer(observer, {{}, limits_.step_tokens, width_});
}

Sha256 ModelRunner::calibrate(std::span<const Token> tokens,
                              const std::function<void(double fraction)>& on_progress) {
  const LonePages pages(limits_, kCalibrationTokens);
  int layers = 0;
  std::vector<Sha256> digests;
  const auto fit = [&](const AttentionInput& heads, KvLayer& cache, Backend& device) {
    digests.push_back(fit_constants(heads, cache, device));
    if (on_progress) on_progress(static_cast<double>(++layers) / cached_layers_);
  };
  for (RunningStage& stage : pipeline_.stages()) stage.layers.set_heads_hook(fit);
  is_calibrating_ = true;
  submit({.segments = {pages.segment(0, tokens)}});
  collect();
  is_calibrating_ = false;
  for (RunningStage& stage : pipeline_.stages()) stage.layers.set_heads_hook({});
  return sha256_of({std::as_bytes(std::span(digests))});
}

void ModelRunner::submit(const StepPlan& plan) {
  mover_.copy(plan.copies);
  segments_ = plan.segments;
  batch_.clear();
  samples_.clear();
  input_rows_.clear();
  for (const Segment& segment : segments_) add_to_batch(segment);
  for (const Segment& segment : segments_) wipe_new_pages(segment);
  TERND_CHECK(std::ssize(batch_.tokens) <= limits_.step_tokens);
  TERND_CHECK(std::ssize(batch_.tentative_rows) <= limits_.verified_rows);
  results_.resize(samples_.size());
  is_awaited_ = true;
  if (segments_.size() == 1 && segments_.front().layers > 0) {
    run_some_layers(segments_.front());
  } else if (!batch_.tokens.empty()) {
    run_batch();
  }
  backend()->flush();
}

// A page goes to disk whole, but the layers may fill only part of it, and the rest would still be
// its last user's, who may be another tenant. Pages that are not begun here are whole copies of
// pages that were. Tail pages are never stored.
void ModelRunner::wipe_new_pages(const Segment& segment) const {
  if (store_ == nullptr || segment.first_layer > 0) return;
  if (segment.first == 0) {
    mover_.wipe(segment.pages.first(limits_.lead_pages));
    mover_.wipe(segment.state);
  }
  const size_t begun = divide_up(segment.first, kPageTokens);
  const std::span<const PageId> fresh = token_pages(segment, limits_.lead_pages).subspan(begun);
  const size_t block = limits_.window_pages;
  mover_.wipe(fresh);
  mover_.wipe(
      segment.window.subspan((begun - segment.first_window_page) * block, fresh.size() * block));
}

// Each card but the last is idle for a round while the step's last chunk goes on. If no result is
// wanted, the next step fills the last of those rounds.
void ModelRunner::run_batch() {
  const int stages = is_calibrating_ ? 1 : limits_.pipelined_stages;
  is_awaited_ = stages == 1 || !batch_.output_rows.empty();
  cuts_ = {0, static_cast<int>(batch_.tokens.size())};
  if (stages > 1) cuts_ = cut_step(batch_, costs_, is_awaited_ ? stages - 1 : stages - 2);
  pipeline_.run({batch_, cuts_, input_rows_, samples_, results_});
  if (observer_ != nullptr) observer_->follow(segments_);
}

// Between steps, and between stages, the residual waits in the segment's own rows.
void ModelRunner::run_some_layers(const Segment& segment) {
  const int end_layer = segment.first_layer + segment.layers;
  TERND_CHECK(limits_.joins_media && end_layer <= limits_.layers && segment.samples.empty());
  TERND_CHECK(segment.media_rows.size() == segment.tokens.size() * width_);
  if (pipeline_.last().is_busy) pipeline_.finish();
  for (RunningStage& stage : pipeline_.stages()) {
    const int first = std::max(segment.first_layer, stage.layers.stage().first_layer);
    const int end = std::min(end_layer, stage.layers.stage().end_layer());
    const bool is_last = end_layer == limits_.layers && &stage == &pipeline_.last();
    if (first >= end && !is_last) continue;
    const Rows residual = stage.layers.begin(batch_);
    stage.backend.upload(residual.buffer, segment.media_rows);
    stage.layers.run_whole_layers(batch_, first, end, observer_);
    if (!is_last) {
      stage.backend.download(residual.buffer, segment.media_rows);
    } else if (observer_ != nullptr) {
      observer_->read_residual(end_layer, 0, residual, stage.backend);
      observer_->follow(segments_);
    }
  }
}

void ModelRunner::deliver_vectors() {
  const size_t width = pipeline_.vectors().size() / batch_.output_rows.size();
  const float* next = pipeline_.vectors().data();
  for (const Segment& segment : segments_) {
    if (segment.vector.empty()) continue;
    std::copy_n(next, limits_.vector_size, segment.vector.begin());
    // The logit of "yes" against "no".
    if (width > static_cast<size_t>(limits_.vector_size)) segment.vector[0] -= next[1];
    next += width;
  }
}

std::span<const SampledToken> ModelRunner::collect() {
  if (!is_awaited_) return results_;
  for (const auto& other : std::span(backends_).subspan(1)) {
    if (other) other->finish();
  }
  pipeline_.finish();
  if (limits_.vector_size > 0 && !batch_.output_rows.empty()) deliver_vectors();
  return results_;
}

// Only recurrent state is replayed. The keys and values of rejected rows are masked, and later
// overwritten.
void ModelRunner::accept(std::span<const int> rows) {
  TERND_CHECK(rows.size() == segments_.size());
  accepted_.clear();
  for (size_t i = 0; i < rows.size(); ++i) {
    const Segment& segment = segments_[i];
    const int64_t rejected = std::ssize(segment.tokens) - rows[i];
    TERND_CHECK(rejected >= 0 && rejected <= segment.drafts);
    if (segment.drafts == 0) continue;
    accepted_.add_run(segment.first, segment.tokens, {}, 0, segment.state);
    accepted_.runs.back().rows = rows[i];
  }
  const std::span<RunningStage> stages = pipeline_.stages();
  if (!accepted_.runs.empty()) stages.back().layers.replay(accepted_);
  if (observer_ != nullptr) observer_->accept(segments_, rows);
  backend()->flush();
  if (accepted_.runs.empty()) return;
  // The earlier stages replay while the main device works.
  for (RunningStage& stage : stages.first(stages.size() - 1)) {
    stage.layers.replay(accepted_);
    stage.backend.flush();
  }
}

void ModelRunner::add_to_batch(const Segment& segment) {
  TERND_CHECK(segment.samples.size() <= segment.tokens.size());
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  TERND_CHECK(std::ssize(segment.tail) == limits_.tail_pages);
  TERND_CHECK(limits_.vector_size > 0 ? segment.samples.empty() : segment.vector.empty());
  const int outputs = segment.vector.empty() ? static_cast<int>(segment.samples.size()) : 1;
  TERND_CHECK(segment.layers == 0 || segments_.size() == 1);
  TERND_CHECK(segment.first_window_page * kPageTokens <=
              std::max(0, segment.first + 1 - limits_.window_tokens));
  add_segment(segment, rules_, outputs, batch_);
  if (!segment.media_rows.empty()) add_media_rows(segment);
  if (segment.drafts > 0) batch_.make_tentative();
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

// Token 0 is what a picture's rows have for their per-layer inputs.
void ModelRunner::add_media_rows(const Segment& segment) {
  const auto span = std::ranges::upper_bound(segment.media, segment.first, {}, &MediaSpan::end);
  TERND_CHECK(span != segment.media.end());
  const Position first = std::max(span->first, segment.first);
  const int rows = std::min(span->end(), segment.first + batch_.runs.back().rows) - first;
  TERND_CHECK(std::ssize(segment.media_rows) == int64_t{rows} * width_);
  const int first_row = batch_.runs.back().first_row + first - segment.first;
  std::fill_n(batch_.tokens.begin() + first_row, rows, 0);
  input_rows_.push_back({first_row, segment.media_rows});
  if (!limits_.joins_media) return;
  TERND_CHECK(rows == span->rows);
  batch_.join_rows(first_row, rows);
}

}  // namespace ternd
