#pragma once

#include <cstdint>
#include <vector>

#include "kernels/sampling.h"
#include "kernels/sampling_noise.h"

namespace ternd::gpu {

// A SampleRequest as the device reads it. Its lists are ranges of those that all rows share.
struct Draw {
  SamplingNoise noise;
  Token forced;  // or -1
  float temperature;
  int top_k;
  float top_p;
  float log_min_p;
  RareSamplers rare;
  bool needs_shortlist;  // these three are as in kernels/rare_samplers.h
  bool excludes_top_choices;
  bool reports_shortlist;
  int top_logprobs;  // or -1 for no log-probability at all
  int first_adjustment;
  int adjustments;
  int first_mask_word;
  int mask_words;
  Token lowest_allowed;
};

// The requests of one call of Backend::sample.
struct DrawLists {
  std::vector<Draw> draws;
  std::vector<LogitAdjustment> adjustments;
  std::vector<uint64_t> masks;

  void clear();
  void add(const SampleRequest& request, int vocabulary);
};

}  // namespace ternd::gpu
