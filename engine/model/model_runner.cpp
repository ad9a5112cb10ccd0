#include "engine/model/model_runner.h"

#include <algorithm>
#include <numeric>

#include "engine/model/calibration/turbo_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int kCalibrationPages = ModelRunner::kCalibrationTokens / kPageTokens;

// What PCIe 3.0 x16 gives with pinned memory.
constexpr double kBusBytesPerSecond = 12e9;

// What one core copies, where some of the memory is touched for the first time.
constexpr double kCoreCopyBytesPerSecond = 3e9;

}  // namespace

ModelRunner::ModelRunner(Backends backends, const ModelSpec& model, const Weights& weights,
                         const RunnerPlan& plan)
    : backends_(std::move(backends)),
      limits_{.pages = plan.pages,
              .state_pages = plan.state.state_pages,
              .context = plan.context,
              .step_tokens = plan.layout.step_tokens,
              .vocabulary = model.vocabulary,
              .lead_pages = plan.state.lead_pages,
              .tail_pages = plan.state.tail_pages,
              .verified_rows = plan.verified_rows,
              .vector_size = model.vector_size()},
      page_bytes_(plan.state.page_bytes),
      attention_layers_(model.attention_layers()),
      embedding_stage_(plan.layout.embedding_stage),
      mover_(plan.pages) {
  // A turbo cache is calibrated alike however small it is, which may take pages beyond the plan's.
  const int least_pages = limits_.lead_pages > 0 ? kCalibrationPages + plan.state.fixed_pages() : 0;
  for (const Stage& stage : plan.layout.stages) {
    Backend& backend = *backends_[stage.device];
    const auto pool = DevicePages::allocate(backend, plan.state.stage_page_bytes[stages_.size()],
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
    stages_.push_back({backend, pool, Transformer(model, weights, site)});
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

void ModelRunner::attach(std::unique_ptr<Drafter> drafter, StepObserver* observer) {
  drafter_ = std::move(drafter);
  observer_ = observer;
}

Sha256 ModelRunner::calibrate(std::span<const Token> tokens,
                              const std::function<void(double fraction)>& on_progress) {
  const int token_pages = limits_.lead_pages + kCalibrationPages;
  std::vector<PageId> pages(token_pages + limits_.tail_pages + limits_.state_pages);
  std::iota(pages.begin(), pages.end(), 0);
  const Segment segment{.tokens = tokens,
                        .pages = std::span(pages).first(token_pages),
                        .state = std::span(pages).last(limits_.state_pages),
                        .tail = std::span(pages).subspan(token_pages, limits_.tail_pages)};
  int layers = 0;
  std::vector<Sha256> digests;
  const auto fit = [&](const AttentionInput& heads, KvLayer& cache, Backend& device) {
    digests.push_back(fit_constants(heads, cache, device));
    if (on_progress) on_progress(static_cast<double>(++layers) / attention_layers_);
  };
  for (RunningStage& stage : stages_) stage.layers.set_heads_hook(fit);
  submit({.segments = {segment}});
  collect();
  for (RunningStage& stage : stages_) stage.layers.set_heads_hook({});
  return sha256_of({std::as_bytes(std::span(digests))});
}

void ModelRunner::submit(const StepPlan& plan) {
  mover_.copy(plan.copies);
  segments_ = plan.segments;
  batch_.clear();
  samples_.clear();
  for (const Segment& segment : segments_) add_to_batch(segment);
  TERND_CHECK(std::ssize(batch_.tokens) <= limits_.step_tokens);
  TERND_CHECK(std::ssize(batch_.tentative_rows) <= limits_.verified_rows);
  results_.resize(samples_.size());
  if (!batch_.tokens.empty()) run_batch();
  backend()->flush();
}

void ModelRunner::run_batch() {
  for (RunningStage& stage : stages_) stage.residual = stage.layers.begin(batch_);
  RunningStage* holder = &stages_[embedding_stage_];  // of the residual's current values
  holder->layers.embed(holder->residual);
  for (RunningStage& stage : stages_) {
    if (holder != &stage) {
      transfer_.carry(holder->backend, holder->residual, stage.backend, stage.residual);
    }
    holder = &stage;
    if (&stage != &stages_.back()) stage.layers.run_early_layers(batch_, observer_);
  }
  Transformer& last = stages_.back().layers;
  const Rows outputs = last.run_layers(batch_, observer_);
  if (limits_.vector_size == 0) {
    last.sample(outputs, samples_, results_);
  } else if (outputs.count > 0) {
    pooled_ = last.pool(outputs);
  }
  if (observer_ != nullptr) observer_->follow(segments_);
}

void ModelRunner::deliver_vectors() {
  vectors_.resize(pooled_.bytes() / sizeof(float));
  backend()->download(pooled_.buffer, vectors_);
  const float* next = vectors_.data();
  for (const Segment& segment : segments_) {
    if (segment.vector.empty()) continue;
    std::copy_n(next, limits_.vector_size, segment.vector.begin());
    // The logit of "yes" against "no".
    if (pooled_.width > limits_.vector_size) segment.vector[0] -= next[1];
    next += pooled_.width;
  }
  pooled_ = {};
}

std::span<const SampledToken> ModelRunner::collect() {
  if (pooled_.count > 0) deliver_vectors();
  for (size_t device = backends_.size(); device-- > 0;) backends_[device]->finish();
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
  if (!accepted_.runs.empty()) stages_.back().layers.replay(accepted_);
  if (observer_ != nullptr) observer_->accept(segments_, rows);
  backend()->flush();
  if (accepted_.runs.empty()) return;
  // The earlier stages replay while the main device works.
  for (size_t i = 0; i + 1 < stages_.size(); ++i) stages_[i].layers.replay(accepted_);
}

void ModelRunner::add_to_batch(const Segment& segment) {
  TERND_CHECK(segment.samples.size() <= segment.tokens.size());
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  TERND_CHECK(std::ssize(segment.tail) == limits_.tail_pages);
  TERND_CHECK(limits_.vector_size > 0 ? segment.samples.empty() : segment.vector.empty());
  const int outputs = segment.vector.empty() ? static_cast<int>(segment.samples.size()) : 1;
  batch_.add_run(segment.first, segment.tokens, token_pages(segment, limits_.lead_pages), outputs,
                 segment.state);
  batch_.add_precise_pages(segment.pages.first(limits_.lead_pages), segment.tail);
  if (segment.drafts > 0) batch_.make_tentative();
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

}  // namespace ternd
