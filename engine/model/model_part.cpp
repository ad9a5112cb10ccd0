#include "engine/model/model_part.h"

#include <utility>

#include "engine/model/calibration/turbo_constants.h"

namespace ternd {

Transformer make_part(const ModelConfig& part, int first, Weights weights, const KvLayout& layout,
                      const MemoryNeeds& needs, int context, Transformer::Site site) {
  weights.layers.erase(weights.layers.begin(), weights.layers.begin() + first);
  weights.layers.resize(part.layers);
  for (int layer = 0; layer < part.attention_layers(); ++layer) {
    site.caches.push_back(
        {site.pool.first.at(layer * layout.bytes()), site.pool.page_bytes, layout});
  }
  if (layout.is_turbo()) {
    add_neutral_constants(site.caches, part.rope, weights.rope_frequencies, context, site.backend);
  }
  site.step_tokens = needs.layout.step_tokens;
  site.verified_rows = needs.verified_rows;
  return {part, std::move(weights), std::move(site)};
}

}  // namespace ternd
