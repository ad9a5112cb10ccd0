#include "engine/model/model_runner.h"

#include <algorithm>
#include <numeric>

#include "engine/model/calibration/turbo_constants.h"
#include "engine/model/model_part.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int kCalibrationPages = ModelRunner::kCalibrationTokens / kPageTokens;

// What PCIe 3.0 x16 gives with pinned memory.
constexpr double kBusBytesPerSecond = 12e9;

// Calibration is the same however small the cache is, so it may need pages beyond it.
DevicePages allocate_pool(const KvLayout& layout, const MemoryPlan& memory, int64_t page_bytes,
                          Backend& backend) {
  const int least_pages = layout.is_turbo() ? kCalibrationPages + memory.needs.sequence_pages() : 0;
  const int pages = std::max(memory.pages, least_pages);
  return {backend.allocate(pages * page_bytes), page_bytes, pages};
}

int angle_context(const MemoryPlan& memory) {
  return std::max(memory.context, ModelRunner::kCalibrationTokens);
}

std::unique_ptr<RamExperts> make_ram_experts(const ModelConfig& config, const DeviceLayout& layout,
                                             const Devices& devices) {
  if (!layout.has_experts_apart()) return nullptr;
  return std::make_unique<RamExperts>(config, layout.step_tokens, *devices.main, *devices.cpu);
}

}  // namespace

ModelRunner::ModelRunner(Devices devices, const ModelConfig& config, const Weights& weights,
                         const KvLayout& layout, const MemoryPlan& memory)
    : devices_(std::move(devices)),
      limits_{.pages = memory.pages,
              .state_pages = memory.needs.state_pages,
              .context = memory.context,
              .step_tokens = memory.needs.layout.step_tokens,
              .vocabulary = config.vocabulary,
              .lead_pages = memory.needs.lead_pages,
              .tail_pages = memory.needs.tail_pages,
              .verified_rows = memory.needs.verified_rows},
      needs_(memory.needs),
      attention_layers_(config.attention_layers()),
      pool_(
          allocate_pool(layout, memory, needs_.page_bytes - needs_.cpu.page_bytes, *devices_.main)),
      mover_(memory.pages),
      ram_experts_(make_ram_experts(config, needs_.layout, devices_)),
      model_(make_part(
          needs_.layout.main_part(config), needs_.layout.cpu_layers, weights, layout, needs_,
          angle_context(memory),
          {.backend = *devices_.main, .pool = pool_, .ram_experts = ram_experts_.get()})) {
  mover_.add_device(*devices_.main, pool_);
  if (needs_.layout.cpu_layers == 0) return;
  Backend& cpu = *devices_.cpu;
  const DevicePages pool = allocate_pool(layout, memory, needs_.cpu.page_bytes, cpu);
  mover_.add_device(cpu, pool);
  cpu_layers_.emplace(CpuLayers{make_part(needs_.layout.cpu_part(config), 0, weights, layout,
                                          needs_, angle_context(memory), {cpu, pool}),
                                StageTransfer(int64_t{limits_.step_tokens} * config.width)});
}

void ModelRunner::add_ram_tier(int pages) {
  mover_.allocate_ram_tier(pages);
  limits_.host_pages = pages;
  limits_.host_copy_seconds = static_cast<double>(needs_.page_bytes) / kBusBytesPerSecond;
}

void ModelRunner::attach(std::unique_ptr<Drafter> drafter, StepObserver* observer) {
  drafter_ = std::move(drafter);
  observer_ = observer;
}

void ModelRunner::calibrate(std::span<const Token> tokens,
                            const std::function<void(double fraction)>& on_progress) {
  const int token_pages = limits_.lead_pages + kCalibrationPages;
  std::vector<PageId> pages(token_pages + limits_.tail_pages + limits_.state_pages);
  std::iota(pages.begin(), pages.end(), 0);
  const Segment segment{.tokens = tokens,
                        .pages = std::span(pages).first(token_pages),
                        .state = std::span(pages).last(limits_.state_pages),
                        .tail = std::span(pages).subspan(token_pages, limits_.tail_pages)};
  int layers = 0;
  observe([&](const AttentionInput& heads, KvLayer& cache, Backend& device) {
    fit_constants(heads, cache, device);
    if (on_progress) on_progress(static_cast<double>(++layers) / attention_layers_);
  });
  submit({.segments = {segment}});
  collect();
  observe({});
}

void ModelRunner::observe(const Transformer::Observer& observer) {
  if (cpu_layers_) cpu_layers_->model.observe(observer);
  model_.observe(observer);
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
  devices_.main->flush();
}

void ModelRunner::run_batch() {
  const Rows residual = model_.begin(batch_);
  if (!needs_.layout.cpu_embedding) model_.embed(residual);
  if (cpu_layers_) run_cpu_layers(residual);
  model_.sample(model_.run_layers(batch_, observer_), samples_, results_);
  if (observer_ != nullptr) observer_->follow(segments_);
}

void ModelRunner::run_cpu_layers(Rows residual) {
  auto& [model, transfer] = *cpu_layers_;
  const Rows own = model.begin(batch_);
  if (needs_.layout.cpu_embedding) {
    model.embed(own);
  } else {
    transfer.carry(*devices_.main, residual, *devices_.cpu, own);
  }
  model.run_early_layers(batch_);
  transfer.carry(*devices_.cpu, own, *devices_.main, residual);
}

std::span<const SampledToken> ModelRunner::collect() {
  if (devices_.cpu) devices_.cpu->finish();
  devices_.main->finish();
  return results_;
}

// Keys and values need nothing: those of rejected rows are masked, and later overwritten.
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
  if (!accepted_.runs.empty()) model_.replay(accepted_);
  if (observer_ != nullptr) observer_->accept(segments_, rows);
  devices_.main->flush();
  if (!accepted_.runs.empty() && cpu_layers_) cpu_layers_->model.replay(accepted_);
}

void ModelRunner::add_to_batch(const Segment& segment) {
  TERND_CHECK(segment.samples.size() <= segment.tokens.size());
  TERND_CHECK(std::ssize(segment.state) == limits_.state_pages);
  TERND_CHECK(std::ssize(segment.tail) == limits_.tail_pages);
  batch_.add_run(segment.first, segment.tokens, token_pages(segment, limits_.lead_pages),
                 static_cast<int>(segment.samples.size()), segment.state);
  batch_.add_precise_pages(segment.pages.first(limits_.lead_pages), segment.tail);
  if (segment.drafts > 0) batch_.make_tentative();
  samples_.insert(samples_.end(), segment.samples.begin(), segment.samples.end());
}

}  // namespace ternd
