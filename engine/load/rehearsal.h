#pragma once

#include <vector>

#include "engine/load/memory_plan.h"
#include "engine/model/transformer.h"

namespace ternd {

// Runs made-up steps of the part of a model that is on its main device, before the model has its
// pool. Afterwards the device has taken whatever such steps make it take, so what is left can be
// measured. It is also what the tuner times. Build it within Backend::borrow_memory.
class Rehearsal {
 public:
  // Runs the largest step. Unless it `has_every_layer`, it has only enough for one of each kind.
  Rehearsal(Backend& device, const ModelConfig& config, const Weights& weights,
            const KvLayout& layout, const MemoryPlan& memory, bool has_every_layer);

  int most_tokens() const { return most_tokens_; }

  // Some way into a sequence, whose cache repeats what the largest step wrote.
  void run_step(int tokens);

 private:
  void run_at(Position first, int tokens);

  Backend& device_;
  MemoryNeeds needs_;
  int vocabulary_;
  int most_tokens_;
  int token_pages_;
  Transformer model_;
};

}  // namespace ternd
