#include "engine/commands/perplexity/evaluation.h"

#include <climits>

namespace ternd::perplexity {
namespace {

class ComparisonTally {
 public:
  void add(const BaselineReader::Row& reference, const Distribution& row) {
    baseline_losses_.add(-reference.score.next_logprob);
    divergences_.add(reference.distribution.divergence_to(row));
    agreements_.add(reference.score.likeliest == row.likeliest() ? 1 : 0);
  }

  Comparison result() const {
    return {baseline_losses_.exp_of_mean(), divergences_.mean(), divergences_.quantile(0.99),
            agreements_.mean()};
  }

 private:
  Series baseline_losses_, divergences_, agreements_;
};

double bits_per_value(const LoadedModel& model, int length) {
  const int64_t bytes =
      window_pages(model.runner->limits(), length) * model.memory.needs.state.page_bytes;
  const MemoryNeeds& needs = model.memory.needs;
  const int window_length =
      std::min(length, needs.state.window.step_blocks(needs.layout.step_tokens) * kPageTokens);
  int64_t values = 0;
  for (const LayerSpec& layer : model.spec.layers) {
    const AttentionSpec* attention = layer.attention();
    if (attention == nullptr || attention->cache_layer) continue;
    values += int64_t{2} * (attention->window > 0 ? window_length : length) * attention->kv_width();
  }
  return values == 0 ? 0 : static_cast<double>(bytes * CHAR_BIT) / static_cast<double>(values);
}

}  // namespace

Evaluation evaluate(const LoadedModel& model, const Windows& windows, BaselineReader* reference,
                    BaselineWriter* record, const Progress& on_progress) {
  Series losses;
  ComparisonTally tally;
  const auto visit = [&](std::span<const float> logits, Token next) {
    const Distribution row(logits);
    losses.add(-row.logprob(next));
    if (reference) tally.add(reference->next(), row);
    if (record) record->add(row, next);
  };
  run_windows(*model.runner, windows, visit, on_progress);
  Evaluation evaluation{losses.exp_of_mean(), bits_per_value(model, windows.length)};
  if (reference) evaluation.comparison = tally.result();
  return evaluation;
}

}  // namespace ternd::perplexity
