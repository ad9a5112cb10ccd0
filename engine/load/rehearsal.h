#pragma once

#include "engine/load/memory_plan.h"
#include "engine/model/transformer.h"

namespace ternd {

// Runs made-up steps of one of a model's stages, before the model has its pool. Afterwards the
// device has allocated all that such steps need, so the memory that is left can be measured. The
// tuner also times these steps. Build it within Backend::borrow_memory.
class Rehearsal {
 public:
  // Runs the largest step. Without `has_every_layer`, it runs just enough layers to have each kind.
  Rehearsal(Backend& device, const ModelSpec& model, const Weights& weights,
            const MemoryPlan& memory, int stage, bool has_every_layer);

  int most_tokens() const { return most_tokens_; }

  // Runs a step some way into a sequence, whose cache repeats what the largest step wrote.
  void run_step(int tokens);

 private:
  void run_at(Position first, int tokens);

  Backend& device_;
  MemoryNeeds needs_;
  int stage_;
  int vocabulary_;
  int most_tokens_;
  int token_pages_;
  Transformer model_;
};

}  // namespace ternd
