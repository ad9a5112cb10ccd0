#pragma once

#include <span>

#include "kernels/sampling.h"

namespace ternd::reference {

// The specification of sampling, by sorting. Beyond what SampleRequest says:
//
// - A logit of NaN or minus infinity, before or after its adjustment, bans the token, and infinity
//   counts as the largest float. If every token is banned, the result is token 0.
// - A token that is not allowed is banned whatever its adjustment. If all that are allowed are
//   banned too, the result is the lowest of them.
// - Each truncation works on what the earlier ones left, as if no other token existed, and leaves
// at
//   least one. Only typical sampling and XTC may drop the likeliest.
// - In typical sampling, tokens that are equally near the entropy stay or go together.
// - Whether XTC acts is decided by SamplingNoise::happens.
// - With a dynamic temperature T and a range R, the temperature goes from max(T - R, 0) to T + R as
//   (entropy / log(tokens left)) ^ exponent goes from 0 to 1.
// - After sampling at a temperature of 0, one token has all of the probability.
// - A token that the model itself bans has a log-probability of minus infinity, and is left out of
//   the top ones.
// - A forced token always gets its log-probability.
SampledToken sample(std::span<const float> logits, const SampleRequest& request);

}  // namespace ternd::reference
