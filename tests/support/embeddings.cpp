#include "tests/support/embeddings.h"

#include <numeric>
#include <utility>

namespace ternd::test {

std::vector<EncoderInput> encoder_inputs(const std::vector<EmbeddingInput>& inputs,
                                         Vectors& vectors) {
  std::vector<EncoderInput> result;
  for (size_t i = 0; i < inputs.size(); ++i) {
    result.push_back({inputs[i].tokens, inputs[i].second_text_at, vectors[i]});
  }
  return result;
}

Vectors embed_together(const LoadedModel& model, const std::vector<EmbeddingInput>& inputs) {
  Vectors vectors(inputs.size(), std::vector<float>(model.spec.vector_size()));
  if (model.encoder) {
    model.encoder->run({0, encoder_inputs(inputs, vectors), 0, model.spec.layer_count()});
    return vectors;
  }
  std::vector<PageId> pages(model.runner->limits().pages);
  std::iota(pages.begin(), pages.end(), 0);
  std::span<const PageId> unused = pages;
  const auto take = [&](size_t count) {
    return std::exchange(unused, unused.subspan(count)).first(count);
  };
  StepPlan plan;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<Token>& tokens = inputs[i].tokens;
    plan.segments.push_back({.tokens = tokens,
                             .pages = take(divide_up<size_t>(tokens.size(), kPageTokens)),
                             .state = take(model.runner->limits().state_pages),
                             .vector = vectors[i]});
  }
  model.runner->submit(plan);
  model.runner->collect();
  return vectors;
}

std::vector<EmbeddingInput> inputs_of_lengths(const std::vector<int>& lengths) {
  std::vector<EmbeddingInput> inputs;
  for (const int length : lengths) {
    inputs.push_back({.second_text_at = length / 2});
    for (int i = 0; i < length; ++i) inputs.back().tokens.push_back((i * i + 7 * length) % 128);
  }
  return inputs;
}

}  // namespace ternd::test
