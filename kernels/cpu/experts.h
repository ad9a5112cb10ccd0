#pragma once

#include <vector>

#include "kernels/cpu/activations.h"
#include "kernels/reference/routing.h"

namespace ternd::cpu {

// A mixture of experts. Tokens are grouped by expert, so that a step reads each expert once.
class ExpertProducts {
 public:
  ExpertProducts(const KernelSet& kernels, ThreadPool& pool)
      : pool_(pool), activations_(kernels, pool) {}

  void add(const ProductInput& input, const Experts& experts, Rows router_logits, Rows output);

 private:
  struct ExpertGroup {
    int expert = 0;
    TokenGroup slots;
  };

  // Where a slot's result goes.
  struct Destination {
    int row = 0;
    float weight = 0;
  };

  void assign_slots(const Experts& experts, Rows router_logits);
  void compute_hidden(const ProductInput& input, const Experts& experts, Rows hidden);
  void add_outputs(const Experts& experts, Rows hidden, Rows output);

  ThreadPool& pool_;
  Activations activations_;
  Scratch hidden_;
  std::vector<reference::ExpertChoice> choices_;  // [row][used]
  std::vector<Slot> choice_slots_;                // likewise
  std::vector<int> next_slots_;                   // for each expert
  std::vector<ExpertGroup> groups_;               // by expert
  std::vector<Slot> slots_;                       // in order
  std::vector<Destination> destinations_;         // for each slot
};

}  // namespace ternd::cpu
