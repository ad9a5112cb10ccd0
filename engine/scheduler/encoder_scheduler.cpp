#include "engine/scheduler/encoder_scheduler.h"

#include <algorithm>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr double kLayerHeadroom = 1.4;  // a layer may take this many times as long as expected
constexpr int kBatchGrowth = 2;         // a batch is at most this many times the largest so far

StepWork with_input(StepWork work, const Sequence& input) {
  const int64_t length = input.prompt_length();
  work.rows += input.prompt_length();
  work.attended_pairs += length * length;
  return work;
}

}  // namespace

EncoderScheduler::EncoderScheduler(const EncoderLimits& limits)
    : limits_(limits), lanes_(limits.lanes) {
  TERND_CHECK(limits.lanes > 0 && limits.layers > 0 && limits.batch_tokens >= limits.context);
  for (Lane& lane : lanes_) lane.tokens.reserve(limits.batch_tokens);
}

void EncoderScheduler::add(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status == Placement::Status::kGone);
  fair_share_.join(sequence);
  sequence.placement.status = Placement::Status::kQueued;
  FairShare::enqueue(sequence);
}

void EncoderScheduler::remove(Sequence& sequence) {
  if (sequence.placement.status == Placement::Status::kRunning) {
    std::erase(running_, &sequence);
    for (Lane& lane : lanes_) {
      const auto place = std::ranges::find(lane.sequences, &sequence);
      if (place == lane.sequences.end()) continue;
      *place = nullptr;
      --lane.members;
    }
  }
  dismiss(sequence);
}

// A batch's first step is a single layer, whose time says how many fit in each later one. Steps are
// short even if nobody is generating, so that a new request does not wait.
bool EncoderScheduler::prepare(double now, double turn_seconds) {
  if (!has_work()) return false;
  const Lane& lane = choose_lane(now);
  double layers = 1;
  if (lane.next_layer > 0) {
    layers = std::min(turn_seconds, kStepLimitSeconds) / (kLayerHeadroom * lane.layer_seconds);
  }
  const double layers_left = limits_.layers - lane.next_layer;
  step_ = {.lane = static_cast<int>(&lane - lanes_.data()),
           .inputs = lane.inputs,
           .first_layer = lane.next_layer,
           .layers = static_cast<int>(std::clamp(layers, 1.0, layers_left))};
  return true;
}

StepNeeds EncoderScheduler::needs() {
  double seconds = 0;
  if (const OwnerNode& root = fair_share_.root(); root.is_waiting()) {
    seconds = layer_cost_.predict(with_input({}, FairShare::first_of(root)));
  }
  for (const Lane& lane : lanes_) {
    if (!lane.is_free()) seconds = std::max(seconds, lane.layer_seconds);
  }
  return {.layer_seconds = kLayerHeadroom * seconds};
}

void EncoderScheduler::report(EngineStats& stats) const { fair_share_.report(counters_, stats); }

std::span<Sequence* const> EncoderScheduler::commit(double seconds) {
  Lane& lane = lanes_[step_.lane];
  const double layer_seconds = std::max(seconds, kShortestStepSeconds) / step_.layers;
  layer_cost_.observe(lane.work, layer_seconds);
  layer_cost_.fit();
  lane.layer_seconds = std::max(layer_seconds, layer_cost_.predict(lane.work));
  largest_rows_ = std::max(largest_rows_, lane.work.rows);
  count_step(counters_, lane.work.rows, std::ssize(lane.inputs));

  const int uncharged_layers = step_.layers - (step_.first_layer == 0 ? 1 : 0);
  for (const Sequence* sequence : lane.sequences) {
    if (sequence == nullptr) continue;
    FairShare::add_served(*sequence, sequence->prompt_length() * uncharged_layers);
  }
  fair_share_.end_step(running_);
  finished_.clear();
  lane.next_layer += step_.layers;
  if (lane.next_layer == limits_.layers) finish(lane);
  return finished_;
}

// Continues the batch of the least served owner, or begins one if that owner is still queued.
EncoderScheduler::Lane& EncoderScheduler::choose_lane(double now) {
  const auto first = std::ranges::min_element(
      running_, [](const Sequence* a, const Sequence* b) { return is_served_before(*a, *b); });
  const OwnerNode& root = fair_share_.root();
  if (running_.empty() || (root.is_waiting() && may_overtake(FairShare::first_of(root), **first))) {
    Lane& lane = *std::ranges::find_if(lanes_, &Lane::is_free);
    fill(lane, now);
    return lane;
  }
  return *std::ranges::find_if(
      lanes_, [&](const Lane& lane) { return std::ranges::count(lane.sequences, *first) > 0; });
}

// A user's inputs are in one lane at a time, and the last free lane is kept for another tenant.
bool EncoderScheduler::may_overtake(const Sequence& queued, const Sequence& running) const {
  const auto free_lanes = std::ranges::count_if(lanes_, &Lane::is_free);
  return is_served_before(queued, running) && queued.placement.user->running == 0 &&
         free_lanes > (tenant_of(queued).running > 0 ? 1 : 0);
}

// Takes inputs in the queue's order, up to one that does not fit or whose user is in another lane.
void EncoderScheduler::fill(Lane& lane, double now) {
  lane.sequences.clear();
  lane.inputs.clear();
  lane.tokens.clear();
  lane.work = {};
  lane.next_layer = 0;
  for (const Sequence* other : running_) other->placement.user->planned_rows = 0;
  for (const OwnerNode& root = fair_share_.root(); root.is_waiting();) {
    Sequence& sequence = FairShare::first_of(root);
    const OwnerNode& user = *sequence.placement.user;
    if (user.running > 0 && user.planned_rows == 0) break;
    if (!lane.is_free() && !fits(with_input(lane.work, sequence))) break;
    admit(sequence, lane, now);
  }
  const size_t size = limits_.vector_size;
  lane.vectors.resize(lane.inputs.size() * size);
  for (size_t i = 0; i < lane.inputs.size(); ++i) {
    lane.inputs[i].vector = std::span(lane.vectors).subspan(i * size, size);
  }
}

// A layer must fit in the shortest turn, since a stream may begin while the batch is under way.
bool EncoderScheduler::fits(const StepWork& work) const {
  if (work.rows > limits_.batch_tokens) return false;
  return work.rows <= kPromptStepRows ||
         (work.rows <= kBatchGrowth * largest_rows_ &&
          kLayerHeadroom * layer_cost_.predict(work) <= kLeastTurnShare * kStepLimitSeconds);
}

// The first layer is charged at once, so that the rest of the batch is filled in fair order.
void EncoderScheduler::admit(Sequence& sequence, Lane& lane, double now) {
  const std::span<const Token> tokens = sequence.tokens();
  const int length = sequence.prompt_length();
  FairShare::dequeue(sequence);
  FairShare::count_running(sequence, 1);
  FairShare::charge(sequence, length);
  sequence.placement.status = Placement::Status::kRunning;
  sequence.placement.step_tokens = length;
  sequence.placement.user->planned_rows = length;
  sequence.on_admitted(now);
  running_.push_back(&sequence);
  counters_.computed_tokens += length;

  lane.tokens.insert(lane.tokens.end(), tokens.begin(), tokens.end());
  lane.inputs.push_back({.tokens = std::span(lane.tokens).last(length),
                         .second_text_at = sequence.input.second_text_at});
  lane.sequences.push_back(&sequence);
  ++lane.members;
  lane.work = with_input(lane.work, sequence);
}

void EncoderScheduler::finish(Lane& lane) {
  for (size_t i = 0; i < lane.sequences.size(); ++i) {
    Sequence* sequence = lane.sequences[i];
    if (sequence == nullptr) continue;
    std::ranges::copy(lane.inputs[i].vector, sequence->input.vector.begin());
    sequence->output.finish = FinishReason::kLength;
    dismiss(*sequence);
    finished_.push_back(sequence);
  }
  lane.sequences.clear();
  lane.members = 0;
  std::erase_if(running_, [](const Sequence* each) { return each->output.finish.has_value(); });
}

void EncoderScheduler::dismiss(Sequence& sequence) {
  TERND_CHECK(sequence.placement.status != Placement::Status::kGone);
  if (sequence.placement.status == Placement::Status::kQueued) {
    FairShare::dequeue(sequence);
  } else {
    FairShare::count_running(sequence, -1);
  }
  sequence.placement.status = Placement::Status::kGone;
  fair_share_.leave(sequence);
}

}  // namespace ternd
