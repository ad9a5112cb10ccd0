#include "engine/load/layer_deal.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/load/expert_placement.h"

namespace ternd {
namespace {

constexpr double kAnyPages = std::numeric_limits<double>::infinity();

// A deal is a list of bounds: card i, in the order in which they run, has the layers from bound i
// up to bound i + 1.
using Deal = std::vector<int>;

Stage part_of(const Stage& whole, int device, int first, int end) {
  Stage part = whole;
  part.device = device;
  part.first_layer = first;
  part.layers = end - first;
  part.remote_expert_layers =
      std::clamp(whole.first_layer + whole.remote_expert_layers, first, end) - first;
  return part;
}

// As in llama.cpp, the output head counts as one more layer.
Deal deal_by_shares(const ModelSpec& model, const Stage& whole, std::span<const double> shares) {
  constexpr double kRoundingSlack = 1e-9;
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  Deal deal{whole.first_layer};
  double before = 0;
  for (const double share : shares) {
    before += share;
    const int count =
        static_cast<int>(std::ceil(before / total * (whole.layers + 1) - kRoundingSlack));
    deal.push_back(model.next_stage_start(whole.first_layer + std::min(count, whole.layers)));
  }
  return deal;
}

// Says what `memory_needs` would find for any run of layers on any card, without going through the
// tensors again.
class StageMeasure {
 public:
  StageMeasure(const DealtModel& model, const DeviceLayout& layout,
               std::span<const DeviceMemory> devices)
      : model_(model),
        layout_(layout),
        devices_(devices),
        layer_bytes_(model.spec.layers.size()),
        expert_bytes_(model.spec.layers.size()),
        main_bytes_(model.projector_bytes + model.draft.weight_bytes + model.draft.scratch_bytes),
        state_(state_needs(model.spec, model.options, model.draft)) {
    for (const TensorSpec& tensor : model.spec.tensors) {
      if (layout.device_of(tensor) == kMainDevice) count(tensor, tensor_bytes(model.file, tensor));
    }
  }

  // The pages that fit beside these layers or, negated, the bytes that are lacking for them.
  double pages_beside(int device, int first, int end) {
    const bool is_main = device == kMainDevice;
    if (first == end && !is_main) return kAnyPages;
    const int step_tokens = layout_.step_tokens;
    const int verified_rows =
        model_.verifies ? Transformer::most_verified_rows(model_.spec, step_tokens) : 0;
    int64_t spare =
        usable_bytes(devices_[device], model_.options) -
        std::accumulate(layer_bytes_.begin() + first, layer_bytes_.begin() + end, int64_t{0}) -
        stage_scratch_bytes(model_.spec, part_of(layout_.stages.back(), device, first, end),
                            step_tokens, verified_rows, model_.draft);
    spare -= bytes_for_experts(first, end);
    if (is_main) spare -= main_bytes_;
    if (first == 0) spare -= input_bytes_;
    if (first == 0 || (is_main && model_.main_reads_embedding)) spare -= embedding_bytes_;
    if (spare < 0) return static_cast<double>(spare);

    for (int index = 0; index < std::ssize(state_); ++index) {
      const bool is_own =
          index < model_.spec.layer_count() ? index >= first && index < end : is_main;
      state_[index].stage = is_own ? 0 : 1;
    }
    const int64_t page_bytes =
        plan_state(state_, 1).page_bytes + (is_main ? model_.draft.own_page_bytes : 0);
    return page_bytes > 0 ? static_cast<double>(spare) / static_cast<double>(page_bytes)
                          : kAnyPages;
  }

 private:
  void count(const TensorSpec& tensor, int64_t bytes) {
    if (tensor.layer != kNoLayer) {
      (tensor.kind() == TensorKind::kExperts ? expert_bytes_ : layer_bytes_)[tensor.layer] += bytes;
    } else if (tensor.role == TensorRole::kEmbedding) {
      embedding_bytes_ += bytes;
    } else {
      (makes_layer_inputs(tensor.role) ? input_bytes_ : main_bytes_) += bytes;
    }
  }

  // An expert cache may turn out a little smaller than its size.
  int64_t bytes_for_experts(int first, int end) const {
    const int64_t bytes =
        std::accumulate(expert_bytes_.begin() + first, expert_bytes_.begin() + end, int64_t{0});
    const int64_t cache_bytes = layout_.stages.back().expert_cache_bytes;
    if (cache_bytes == 0 || bytes <= cache_bytes) return bytes;
    return cache_bytes + large_step_scratch_bytes(layout_.step_tokens);
  }

  const DealtModel& model_;
  const DeviceLayout& layout_;
  std::span<const DeviceMemory> devices_;
  std::vector<int64_t> layer_bytes_;  // without the routed experts
  std::vector<int64_t> expert_bytes_;
  int64_t main_bytes_;
  int64_t embedding_bytes_ = 0;
  int64_t input_bytes_ = 0;  // of the other tensors that go with layer 0
  std::vector<StateNeed> state_;
};

// Card by card, it finds the best deal of the layers up to each place where a stage may start.
Deal deal_by_memory(const ModelSpec& model, const Stage& whole, std::span<const int> cards,
                    StageMeasure measure) {
  struct Best {
    double pages = -kAnyPages;
    Deal deal;
  };
  std::vector<int> places;
  for (int layer = whole.first_layer; layer <= whole.end_layer(); ++layer) {
    if (model.next_stage_start(layer) == layer) places.push_back(layer);
  }
  const int last = static_cast<int>(places.size()) - 1;
  std::vector<Best> best(places.size());
  best.front() = {kAnyPages, {whole.first_layer}};
  for (const int card : cards) {
    std::vector<Best> next(places.size());
    for (int end = card == cards.back() ? last : 0; end <= last; ++end) {
      for (int first = end; first >= 0; --first) {
        if (best[first].pages <= next[end].pages) continue;
        const double pages = measure.pages_beside(card, places[first], places[end]);
        if (pages <= next[end].pages) break;  // more layers would leave still less
        next[end] = {std::min(pages, best[first].pages), best[first].deal};
        next[end].deal.push_back(places[end]);
      }
    }
    best = std::move(next);
  }
  return best.back().deal;
}

}  // namespace

DeviceLayout deal_layers(const DealtModel& model, DeviceLayout layout,
                         std::span<const DeviceMemory> devices) {
  if (devices.size() <= 2) return layout;
  std::vector<int> cards(devices.size() - 1);
  std::iota(cards.begin(), cards.end(), kMainDevice + 1);
  cards.back() = kMainDevice;
  std::vector<double> shares;
  for (const int card : cards) shares.push_back(devices[card].share);

  const Stage whole = layout.stages.back();
  const Deal deal = std::ranges::max(shares) > 0
                        ? deal_by_shares(model.spec, whole, shares)
                        : deal_by_memory(model.spec, whole, cards, {model, layout, devices});
  layout.stages.pop_back();
  for (size_t i = 0; i < cards.size(); ++i) {
    if (deal[i] == deal[i + 1] && cards[i] != kMainDevice) continue;
    layout.stages.push_back(part_of(whole, cards[i], deal[i], deal[i + 1]));
  }
  if (model.main_reads_embedding) {
    layout.embedding_stage = static_cast<int>(layout.stages.size()) - 1;
    layout.copies_embedding = whole.first_layer == 0 && layout.stages.size() > 1;
  }
  return layout;
}

}  // namespace ternd
