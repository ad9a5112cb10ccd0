#include "kernels/gpu/draws.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/check.h"
#include "kernels/rare_samplers.h"

namespace ternd::gpu {
namespace {

Token lowest_allowed(std::span<const uint64_t> allowed) {
  const auto word = std::ranges::find_if(allowed, [](uint64_t bits) { return bits != 0; });
  if (word == allowed.end()) return 0;
  return static_cast<Token>((word - allowed.begin()) * 64 + std::countr_zero(*word));
}

}  // namespace

void DrawLists::clear() {
  draws.clear();
  adjustments.clear();
  masks.clear();
}

void DrawLists::add(const SampleRequest& request, int vocabulary) {
  TERND_CHECK(request.forced.value_or(0) >= 0 && request.forced.value_or(0) < vocabulary);
  const int top_logprobs = request.top_logprobs.value_or(request.forced ? 0 : -1);
  draws.push_back({
      .noise = {request.seed, request.position},
      .forced = request.forced.value_or(-1),
      .temperature = request.temperature,
      .top_k = request.top_k < vocabulary ? request.top_k : 0,
      .top_p = request.top_p,
      .log_min_p = request.min_p > 0 ? std::log(std::min(request.min_p, 1.0F))
                                     : -std::numeric_limits<float>::infinity(),
      .rare = request.rare,
      .needs_shortlist = needs_shortlist(request),
      .excludes_top_choices = excludes_top_choices(request),
      .reports_shortlist = reports_shortlist(request),
      .top_logprobs = std::min(top_logprobs, kMaxTopLogprobs),
      .first_adjustment = static_cast<int>(adjustments.size()),
      .adjustments = static_cast<int>(request.adjustments.size()),
      .first_mask_word = static_cast<int>(masks.size()),
      .mask_words = static_cast<int>(request.allowed.size()),
      .lowest_allowed = lowest_allowed(request.allowed),
  });
  adjustments.insert(adjustments.end(), request.adjustments.begin(), request.adjustments.end());
  masks.insert(masks.end(), request.allowed.begin(), request.allowed.end());
}

}  // namespace ternd::gpu
