#pragma once

#include <span>

#include "engine/scheduler/sequence.h"

// Every choice between sequences: who is admitted, who gets prefill tokens, and who is paused.
namespace ternd::policy {

// A prompt is given this many tokens in a row, so that its attention reads each page for many.
inline constexpr int kTurnTokens = 16;

struct AdmissionOrder {
  bool operator()(const Sequence* a, const Sequence* b) const { return a->id() < b->id(); }
};

// The one to take pages from. The first in admission order is never chosen over another, so it
// always advances.
Sequence& choose_victim(std::span<Sequence* const> candidates);

// Gives a sequence that is about to run its place in the rota of prompts.
void join_prefill(Sequence& newcomer, std::span<Sequence* const> running);

// The prompt whose turn it is, counting what the present step has already given to each.
Sequence& choose_prefill(std::span<Sequence* const> prompts);

}  // namespace ternd::policy
