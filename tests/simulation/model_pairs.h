#pragma once

#include "tests/simulation/simulation.h"

namespace ternd::test {

inline constexpr RunnerLimits kVerifyingLimits{
    .pages = 300, .context = 8192, .step_tokens = 256, .vocabulary = 100, .verified_rows = 256};

// A target, and a draft model of about a twelfth of its size.
struct ModelPair {
  const char* name;
  Machine target;
  Machine drafter;
};

inline const ModelPair kModelPairs[] = {
    {"Processor", {0.07, 0.016, 1, 5e-4, 8e-6, 1e-6}, {0.005, 0.0014, 1, 4e-4, 1e-6, 2e-7}},
    {"TiledRows", {0.07, 0.016, 4, 5e-4, 8e-6, 1e-6}, {0.005, 0.0014, 4, 4e-4, 1e-6, 2e-7}},
    {"Accelerator", {0.01, 4e-4, 16, 1e-5, 2e-8, 1e-8}, {8e-4, 3e-5, 16, 1e-5, 2e-9, 1e-9}},
};

}  // namespace ternd::test
