#include "engine/model/expert_cache.h"

#include <algorithm>
#include <new>
#include <utility>

#include "engine/base/message.h"
#include "engine/base/values.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// A layer that needs so large a share of its absent experts predicts that the next one will too.
constexpr double kPrefetchShare = 0.75;

}  // namespace

ExpertCache::ExpertCache(Backend& backend, ExpertCachePlan plan)
    : backend_(backend),
      plan_(std::move(plan)),
      passing_bytes_(plan_.largest_slot_bytes()),
      stats_{.bytes = plan_.card_bytes()},
      tokens_(plan_.experts),
      places_(plan_.experts) {
  if (!backend.follows_expert_places()) {
    throw SettingError(setting::kExpertCache + " is not supported on " + backend.description() +
                       "; use " + setting::kCpuExpertLayers);
  }
  std::vector<Buffer> buffers(plan_.buffers);
  for (Buffer& buffer : buffers) buffer = backend.allocate_pages(plan_.absent(), passing_bytes_);
  for (const CachedLayer& shape : plan_.layers) {
    layers_.push_back({.shape = shape,
                       .sources = {pin(shape.parts[0]), pin(shape.parts[1]), pin(shape.parts[2])},
                       .slot_bytes = shape.slot_bytes(),
                       .slots = plan_.kept > 0
                                    ? backend.allocate_pages(plan_.kept, shape.slot_bytes())
                                    : Buffer{},
                       .buffer = buffers[layers_.size() % buffers.size()],
                       .ranking = ExpertRanking(plan_.experts, plan_.kept)});
  }
}

Matrix ExpertCache::pin(const ExpertPart& part) {
  Matrix matrix{.type = part.type,
                .rows = plan_.experts * part.rows,
                .columns = part.columns,
                .is_compact = weight_format(part.type).compact.exists()};
  try {
    matrix.buffer = backend_.allocate_host(matrix.bytes() + part.spare_bytes());
  } catch (const std::bad_alloc&) {
    throw SettingError(fmt::format("the system refuses to pin {} of RAM for the experts; use ",
                                   format_size(plan_.expert_bytes())) +
                       setting::kCpuExpertLayers + " in place of " + setting::kExpertCache);
  }
  backend_.upload(matrix.buffer.at(matrix.bytes()),
                  std::vector<float>(part.spare_bytes() / sizeof(float)));
  return matrix;
}

size_t ExpertCache::position_of(int layer) const {
  const auto found = std::ranges::find(plan_.layers, layer, &CachedLayer::index);
  TERND_CHECK(found != plan_.layers.end());
  return found - plan_.layers.begin();
}

const Matrix& ExpertCache::source(int layer, TensorRole role) const {
  return layers_[position_of(layer)].sources.at(CachedLayer::part_of(role));
}

void ExpertCache::fill_slots() {
  backend_.finish();
  for (const Layer& layer : layers_) {
    for (int expert = 0; expert < plan_.kept; ++expert) {
      copy_expert(layer, expert, kept_slot(layer, expert));
    }
  }
  backend_.await_copies();
  backend_.finish();
  forget_steps();
}

void ExpertCache::fetch(int layer, Rows router_logits) {
  const size_t position = position_of(layer);
  Layer& present = layers_[position];
  count_choices(router_logits, present.shape.used);
  present.ranking.count(tokens_, router_logits.count);
  const bool is_prefetched = std::exchange(prefetched_, nullptr) == &present;
  const int64_t up_offset = present.shape.part_offset(1);
  const int64_t down_offset = present.shape.part_offset(2);
  int misses = 0;
  int passing = 0;
  for (int expert = 0; expert < plan_.experts; ++expert) {
    const bool is_needed = tokens_[expert] > 0;
    const bool is_kept = present.ranking.slot_of(expert) != ExpertRanking::kAbsent;
    // A card may route logits that are not numbers otherwise, so every expert has some place.
    Buffer slot = present.buffer;
    if (is_kept) {
      slot = kept_slot(present, expert);
    } else if (is_prefetched) {
      slot = passing_slot(present, passing++);
    } else if (is_needed) {
      slot = present.ranking.admit(expert, tokens_) ? kept_slot(present, expert)
                                                    : passing_slot(present, passing++);
      copy_expert(present, expert, slot);
    }
    places_[expert] = {slot, slot.at(up_offset), slot.at(down_offset)};
    stats_.hits += is_needed && is_kept ? 1 : 0;
    misses += is_needed && !is_kept ? 1 : 0;
  }
  stats_.misses += misses;

  // The last layer is not prefetched, since a model's computes only the rows that are sampled.
  const bool is_large = router_logits.count * present.shape.used >= plan_.experts;
  const bool prefetches = plan_.buffers > 1 && position + 2 < layers_.size() && is_large &&
                          misses >= kPrefetchShare * plan_.absent();
  to_prefetch_ = prefetches ? &layers_[position + 1] : nullptr;
}

void ExpertCache::add_experts(const ProductInput& input, Experts experts, Rows router_logits,
                              Rows output) {
  experts.places = places_;
  backend_.await_copies();
  backend_.add_experts(input, experts, router_logits, output);
  if (to_prefetch_ == nullptr) return;
  backend_.flush();
  prefetch(*std::exchange(to_prefetch_, nullptr));
}

void ExpertCache::forget_steps() {
  stats_ = {.bytes = stats_.bytes};
  for (Layer& layer : layers_) layer.ranking.forget_uses();
}

void ExpertCache::count_choices(Rows router_logits, int used) {
  logits_.resize(router_logits.bytes() / sizeof(float));
  backend_.download(router_logits.buffer, logits_);
  choices_.resize(used);
  std::ranges::fill(tokens_, 0);
  for (size_t first = 0; first < logits_.size(); first += tokens_.size()) {
    reference::route(std::span(logits_).subspan(first, tokens_.size()), choices_);
    for (const reference::ExpertChoice& choice : choices_) ++tokens_[choice.expert];
  }
}

Buffer ExpertCache::kept_slot(const Layer& layer, int expert) {
  return layer.slots.at(layer.ranking.slot_of(expert) * layer.slot_bytes);
}

Buffer ExpertCache::passing_slot(const Layer& layer, int slot) const {
  return layer.buffer.at(slot * passing_bytes_);
}

void ExpertCache::copy_expert(const Layer& layer, int expert, Buffer slot) {
  for (size_t index = 0; index < layer.sources.size(); ++index) {
    const ExpertPart& part = layer.shape.parts[index];
    const int64_t bytes = part.bytes() + part.spare_bytes();
    backend_.start_copy(layer.sources[index].buffer.at(expert * part.bytes()),
                        slot.at(layer.shape.part_offset(index)), bytes);
    stats_.copied_bytes += bytes;
  }
}

void ExpertCache::prefetch(const Layer& layer) {
  int passing = 0;
  for (int expert = 0; expert < plan_.experts; ++expert) {
    if (layer.ranking.slot_of(expert) != ExpertRanking::kAbsent) continue;
    copy_expert(layer, expert, passing_slot(layer, passing++));
  }
  prefetched_ = &layer;
}

}  // namespace ternd
