#include "engine/load/rehearsal.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/model/model_part.h"

namespace ternd {
namespace {

constexpr Position kRehearsedDepth = 2048;

// As many as a model makes logits for at a time.
constexpr int kMostSampledRows = 32;

ModelConfig rehearsed_part(const ModelConfig& config, const DeviceLayout& layout,
                           bool has_every_layer) {
  ModelConfig part = layout.main_part(config);
  if (has_every_layer || part.layers == 0) return part;
  // The last layer computes only the rows that are sampled, so one more follows the last new kind.
  const auto other = std::ranges::find(part.is_recurrent, !part.is_recurrent.front());
  const auto last_new = other == part.is_recurrent.end() ? 0 : other - part.is_recurrent.begin();
  part.layers = std::min(part.layers, static_cast<int>(last_new) + 2);
  part.is_recurrent.resize(part.layers);
  return part;
}

DevicePages allocate_pages(Backend& device, const MemoryNeeds& needs, int count) {
  const int64_t page_bytes = needs.page_bytes - needs.cpu.page_bytes;
  return {device.allocate(count * page_bytes), page_bytes, count};
}

}  // namespace

Rehearsal::Rehearsal(Backend& device, const ModelConfig& config, const Weights& weights,
                     const KvLayout& layout, const MemoryPlan& memory, bool has_every_layer)
    : device_(device),
      needs_(memory.needs),
      vocabulary_(config.vocabulary),
      most_tokens_(std::min(needs_.layout.step_tokens,
                            (memory.pages - needs_.sequence_pages()) * kPageTokens)),
      token_pages_(divide_up(most_tokens_, kPageTokens)),
      model_(make_part(
          rehearsed_part(config, needs_.layout, has_every_layer), needs_.layout.cpu_layers, weights,
          layout, needs_, kRehearsedDepth + most_tokens_,
          {device, allocate_pages(device, needs_, token_pages_ + needs_.sequence_pages())})) {
  run_at(0, most_tokens_);
}

void Rehearsal::run_step(int tokens) { run_at(token_pages_ > 2 ? kRehearsedDepth : 0, tokens); }

// The pool is the pages of the tokens, then the lead, the tail and the state.
void Rehearsal::run_at(Position first, int tokens) {
  std::vector<PageId> pages(divide_up(first + tokens, kPageTokens));
  // A turbo cache keeps the start of the first page elsewhere, so that page is not repeated.
  for (int i = 1; i < std::ssize(pages); ++i) pages[i] = 1 + (i - 1) % (token_pages_ - 1);
  std::vector<PageId> others(needs_.sequence_pages());
  std::iota(others.begin(), others.end(), token_pages_);

  // Tokens differ, so that they choose different experts.
  std::minstd_rand random(tokens);
  std::vector<Token> text(tokens);
  for (Token& token : text) token = static_cast<Token>(random() % vocabulary_);
  const std::vector<SampleRequest> samples(std::min(tokens, kMostSampledRows));
  std::vector<SampledToken> results(samples.size());
  Batch batch;
  batch.add_run(first, text, pages, static_cast<int>(samples.size()),
                std::span(others).last(needs_.state_pages));
  batch.add_precise_pages(std::span(others).first(needs_.lead_pages),
                          std::span(others).subspan(needs_.lead_pages, needs_.tail_pages));

  const Rows residual = model_.begin(batch);
  if (needs_.layout.cpu_embedding) {
    std::vector<float> values(static_cast<size_t>(tokens) * residual.width);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    device_.upload(residual.buffer, values);
  } else {
    model_.embed(residual);
  }
  model_.sample(model_.run_layers(batch, nullptr), samples, results);
  device_.finish();
}

}  // namespace ternd
