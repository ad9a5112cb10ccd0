#pragma once

#include <span>

#include "engine/interface/sampling_params.h"
#include "kernels/sampling.h"

namespace ternd {

// A longer repetition counts as this many tokens beyond the allowed length.
inline constexpr int kMaxDryExponent = 512;

// DRY's penalties for the token after `tokens`, in the order of their tokens. It takes time that is
// linear in the tokens searched. The result is in the thread's scratch memory, until its next call.
std::span<const LogitAdjustment> dry_penalties(const DryParams& params,
                                               std::span<const Token> tokens);

}  // namespace ternd
