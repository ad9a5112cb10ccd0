#include "kernels/cpu/experts.h"

#include <algorithm>
#include <array>
#include <utility>

namespace ternd::cpu {
namespace {

// A task of the down projection takes its rows of every expert. Few tasks keep those reads long.
constexpr int kDownTasksPerThread = 2;

}  // namespace

void ExpertProducts::add(const ProductInput& input, const Experts& experts, Rows router_logits,
                         Rows output) {
  if (output.count == 0) return;
  assign_slots(experts, router_logits);
  const int slots = static_cast<int>(slots_.size());
  const int width = experts.down.columns;
  const Rows hidden{{hidden_.reserve<float>(int64_t{slots} * width)}, slots, width};
  compute_hidden(input, experts, hidden);
  add_outputs(experts, hidden, output);
}

// A counting sort of (row, choice) pairs by expert.
void ExpertProducts::assign_slots(const Experts& experts, Rows router_logits) {
  const size_t pairs = static_cast<size_t>(router_logits.count) * experts.used;
  choices_.resize(pairs);
  pool_.for_each(router_logits.count, [&](int row, int /*thread*/) {
    reference::route(row_of(router_logits, row),
                     std::span(choices_).subspan(row * experts.used, experts.used));
  });

  next_slots_.assign(experts.count, 0);
  for (const reference::ExpertChoice& choice : choices_) ++next_slots_[choice.expert];
  groups_.clear();
  slots_.clear();
  for (int expert = 0; expert < experts.count; ++expert) {
    int left = std::exchange(next_slots_[expert], static_cast<int>(slots_.size()));
    for (; left > 0; left -= kMaxProductTokens) {
      const TokenGroup group{static_cast<int>(slots_.size()), std::min(left, kMaxProductTokens)};
      groups_.push_back({expert, group});
      for (int index = 0; index < group.count; ++index) slots_.push_back({group, index});
    }
  }

  choice_slots_.resize(pairs);
  destinations_.resize(pairs);
  const float* scales = floats_of(experts.scales);
  for (size_t pair = 0; pair < pairs; ++pair) {
    const auto [expert, weight] = choices_[pair];
    const int slot = next_slots_[expert]++;
    choice_slots_[pair] = slots_[slot];
    destinations_[slot] = {static_cast<int>(pair / experts.used),
                           scales != nullptr ? weight * scales[expert] : weight};
  }
}

void ExpertProducts::compute_hidden(const ProductInput& input, const Experts& experts,
                                    Rows hidden) {
  activations_.prepare(input, std::array{experts.gate, experts.up}, choice_slots_);
  const int panels = hidden.width / kPanelRows;
  const auto task_panels =
      static_cast<int>(divide_up(kTaskWork, int64_t{kPanelRows} * input.rows.width));
  const GateRule rule{experts.gating, floats_of(experts.gate_biases), floats_of(experts.up_biases)};
  const int group_tasks = divide_up(panels, task_panels);
  pool_.for_each(static_cast<int>(groups_.size()) * group_tasks, [&](int task, int /*thread*/) {
    const ExpertGroup& group = groups_[task / group_tasks];
    const int before = group.expert * panels;
    const PanelRange range = task_range(task % group_tasks, task_panels, panels).after(before);
    activations_.multiply_gated(range, group.slots, rule, [&](int panel, const float* sums) {
      for (int i = 0; i < group.slots.count; ++i, sums += kPanelRows) {
        std::copy_n(sums, kPanelRows,
                    &row_of(hidden, group.slots.first + i)[(panel - before) * kPanelRows]);
      }
    });
  });
}

void ExpertProducts::add_outputs(const Experts& experts, Rows hidden, Rows output) {
  activations_.prepare({hidden}, std::array{experts.down}, slots_);
  const int panels = output.width / kPanelRows;
  const int task_panels = divide_up(panels, kDownTasksPerThread * pool_.threads());
  pool_.for_each(divide_up(panels, task_panels), [&](int task, int /*thread*/) {
    for (const ExpertGroup& group : groups_) {
      const int before = group.expert * panels;
      const PanelRange range = task_range(task, task_panels, panels).after(before);
      activations_.multiply(0, range, group.slots, [&](int panel, float* sums) {
        add_biases(floats_of(experts.down_biases), panel, group.slots.count, sums);
        for (int i = 0; i < group.slots.count; ++i, sums += kPanelRows) {
          const Destination to = destinations_[group.slots.first + i];
          float* values = &row_of(output, to.row)[(panel - before) * kPanelRows];
          for (int k = 0; k < kPanelRows; ++k) values[k] += to.weight * sums[k];
        }
      });
    }
  });
}

}  // namespace ternd::cpu
