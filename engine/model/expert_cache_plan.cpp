#include "engine/model/expert_cache_plan.h"

#include <algorithm>

#include "kernels/backend.h"
#include "kernels/check.h"

namespace ternd {
namespace {

constexpr int64_t kPartAlignment = 256;

// A product reads a panel of rows at most so many columns at a time.
constexpr int kColumnsReadAtOnce = 256;

// A second buffer is worth its memory in a cache that could hold so many.
constexpr int kBuffersForPrefetch = 3;

// A tensor that the file lacks counts for nothing here; loading refuses the file.
void describe_parts(const gguf::File& file, const TensorSpec& spec, CachedLayer& layer) {
  const gguf::Tensor* tensor = file.find_tensor(spec.gguf_name);
  if (tensor == nullptr) return;
  ExpertPart part{tensor->type, static_cast<int>(spec.shape[1]), static_cast<int>(spec.shape[0])};
  if (spec.role == TensorRole::kExpertsGateAndUp) {
    part.rows /= 2;
    layer.parts[0] = layer.parts[1] = part;
  } else {
    layer.parts[CachedLayer::part_of(spec.role)] = part;
  }
}

ExpertCachePlan smallest_plan(const gguf::File& file, const ModelSpec& model, const Stage& stage) {
  ExpertCachePlan plan{.experts = model.experts().count};
  std::vector<CachedLayer> layers(model.layers.size());
  for (const TensorSpec& spec : model.tensors) {
    if (spec.kind() == TensorKind::kExperts) describe_parts(file, spec, layers[spec.layer]);
  }
  for (int index = stage.first_layer; index < stage.end_layer(); ++index) {
    const ExpertsSpec& experts = model.layers[index].feed_forward.experts;
    if (experts.count == 0) continue;
    TERND_CHECK(experts.count == plan.experts);
    plan.layers.push_back({index, experts.used, layers[index].parts});
  }
  return plan;
}

}  // namespace

int64_t ExpertPart::spare_bytes() const {
  if (columns % kColumnsReadAtOnce == 0) return 0;
  return ExpertPart{type, Backend::kUploadRows, kColumnsReadAtOnce}.bytes();
}

size_t CachedLayer::part_of(TensorRole role) {
  return std::ranges::find(kRoles, role) - kRoles.begin();
}

int64_t CachedLayer::part_offset(size_t part) const {
  int64_t offset = 0;
  for (size_t i = 0; i < part; ++i) {
    offset += round_up(parts[i].bytes() + parts[i].spare_bytes(), kPartAlignment);
  }
  return offset;
}

int64_t ExpertCachePlan::largest_slot_bytes() const {
  int64_t bytes = 0;
  for (const CachedLayer& layer : layers) bytes = std::max(bytes, layer.slot_bytes());
  return bytes;
}

int64_t ExpertCachePlan::card_bytes() const {
  int64_t bytes = largest_slot_bytes() * buffers * absent();
  for (const CachedLayer& layer : layers) bytes += kept * layer.slot_bytes();
  return bytes;
}

int64_t ExpertCachePlan::expert_bytes() const {
  int64_t bytes = 0;
  for (const CachedLayer& layer : layers) {
    for (const ExpertPart& part : layer.parts) bytes += experts * part.bytes();
  }
  return bytes;
}

int64_t least_expert_cache_bytes(const gguf::File& file, const ModelSpec& model,
                                 const Stage& stage) {
  const ExpertCachePlan plan = smallest_plan(file, model, stage);
  return std::min(plan.card_bytes(), plan.expert_bytes());
}

ExpertCachePlan plan_expert_cache(const gguf::File& file, const ModelSpec& model,
                                  const Stage& stage) {
  const int64_t size = stage.expert_cache_bytes;
  if (size == 0) return {};
  ExpertCachePlan plan = smallest_plan(file, model, stage);
  if (size >= plan.expert_bytes()) return {};
  if (size >= kBuffersForPrefetch * plan.card_bytes()) plan.buffers = 2;
  plan.kept = plan.experts - 1;
  while (plan.kept > 0 && plan.card_bytes() > size) --plan.kept;
  return plan;
}

}  // namespace ternd
