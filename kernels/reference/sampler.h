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
// - No truncation drops the likeliest token.
// - A token that the model itself bans has a log-probability of minus infinity, and is left out of
//   the top ones.
// - A forced token always gets its log-probability.
SampledToken sample(std::span<const float> logits, const SampleRequest& request);

}  // namespace ternd::reference
