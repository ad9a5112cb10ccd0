#pragma once

#include <cstdint>

#include "kernels/types.h"

namespace ternd {

// If the Runner has a draft model or an MTP head, that drafter is used without any option here.
struct SpeculationOptions {
  bool lookup = false;  // also draft from the sequence's own text
  // Bounds on the adaptive draft length.
  int min_tokens = 0;
  int max_tokens = kMaxDraftTokens;
  int64_t history_bytes = 16 << 20;  // for the recent replies that lookup also draws on
};

struct EngineOptions {
  int slots = 8;             // sequences in one step
  int unread_tokens = 1024;  // a sequence pauses while its reader is this far behind
  SpeculationOptions speculation;
};

}  // namespace ternd
