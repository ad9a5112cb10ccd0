#include "tests/simulation/fake_encoder.h"

#include <random>
#include <span>

#include "kernels/check.h"
#include "tests/support/fake_runner.h"

namespace ternd::test {
namespace {

uint64_t hash_of_input(std::span<const Token> tokens, int second_text_at) {
  uint64_t hash = second_text_at;
  for (const Token token : tokens) hash = mix(hash, token);
  return hash;
}

uint64_t after_layers(uint64_t hash, int first, int count) {
  for (int layer = first; layer < first + count; ++layer) hash = mix(hash, layer);
  return hash;
}

}  // namespace

FakeEncoder::FakeEncoder()
    : lanes_(kEncoderLimits.lanes, std::vector<uint64_t>(kEncoderLimits.batch_tokens)) {}

void FakeEncoder::run(const EncoderStep& step) {
  if (before_step) before_step(step);
  const int end = step.first_layer + step.layers;
  TERND_CHECK(!step.inputs.empty() && step.layers > 0 && end <= limits().layers);
  size_t row = 0;
  for (const EncoderInput& input : step.inputs) {
    uint64_t& state = lanes_.at(step.lane).at(row);
    if (step.first_layer == 0) state = hash_of_input(input.tokens, input.second_text_at);
    state = after_layers(state, step.first_layer, step.layers);
    TERND_CHECK(std::ssize(input.vector) == limits().vector_size);
    if (end == limits().layers) write_vector(state, input.vector);
    row += input.tokens.size();
  }
  TERND_CHECK(row <= lanes_[step.lane].size());
}

std::vector<float> expected_vectors(const EmbeddingRequest& request) {
  const size_t size = kEncoderLimits.vector_size;
  std::vector<float> vectors(request.inputs.size() * size);
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const uint64_t hash = hash_of_input(request.inputs[i].tokens, request.inputs[i].second_text_at);
    write_vector(after_layers(hash, 0, kEncoderLimits.layers),
                 std::span(vectors).subspan(i * size, size));
  }
  return vectors;
}

EmbeddingRequest inputs_of(int count, int shortest, int longest, uint32_t seed) {
  std::mt19937 random(seed);
  EmbeddingRequest request;
  for (int i = 0; i < count; ++i) {
    const int length = shortest + static_cast<int>(random() % (longest - shortest + 1));
    request.inputs.push_back({.tokens = random_tokens(length, static_cast<uint32_t>(random())),
                              .second_text_at = i % 2 * length / 2});
  }
  return request;
}

int tokens_in(const EmbeddingRequest& request) {
  size_t tokens = 0;
  for (const EmbeddingInput& input : request.inputs) tokens += input.tokens.size();
  return static_cast<int>(tokens);
}

}  // namespace ternd::test
