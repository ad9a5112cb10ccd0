#pragma once

// Which way a back end draws a token. Every truncation keeps a run of consecutive tokens, in the
// order of their logits. The usual ones keep a run from the likeliest, whose end need not be known.
// The others need a shortlist, which is the run with both of its ends found.

#include "kernels/sampling.h"
#include "kernels/sampling_noise.h"

namespace ternd {

// Whether XTC acts on this draw. No two tokens can both be likelier than one half.
inline bool excludes_top_choices(const SampleRequest& request) {
  return request.rare.xtc_threshold <= 0.5F &&
         SamplingNoise(request.seed, request.position).happens(request.rare.xtc_probability);
}

inline bool reports_shortlist(const SampleRequest& request) {
  return request.reports_after_sampling && request.top_logprobs && !request.forced;
}

inline bool needs_shortlist(const SampleRequest& request) {
  return request.rare.typical_p < 1 || request.rare.dynatemp_range > 0 ||
         excludes_top_choices(request) || reports_shortlist(request);
}

}  // namespace ternd
