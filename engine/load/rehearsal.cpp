#include "engine/load/rehearsal.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <tuple>
#include <vector>

namespace ternd {
namespace {

constexpr Position kRehearsedDepth = 2048;

Stage rehearsed_stage(const ModelSpec& model, Stage stage, bool has_every_layer) {
  if (has_every_layer) return stage;
  // The last layer computes only the rows that are sampled, so one more follows the last new kind.
  std::set<std::tuple<size_t, int, bool>> kinds;
  int needed = 0;
  for (int index = 0; index < stage.layers; ++index) {
    const LayerSpec& layer = model.layers[stage.first_layer + index];
    const AttentionSpec attention = layer.attention() ? *layer.attention() : AttentionSpec{};
    if (kinds.emplace(layer.mixer.index(), attention.window, attention.cache_layer.has_value())
            .second) {
      needed = index + 2;
    }
  }
  stage.layers = std::min(stage.layers, needed);
  return stage;
}

}  // namespace

Rehearsal::Rehearsal(Backend& device, const ModelSpec& model, const Weights& weights,
                     const MemoryPlan& memory, int stage, bool has_every_layer)
    : device_(device),
      needs_(memory.needs),
      stage_(stage),
      vocabulary_(model.vocabulary),
      most_tokens_(static_cast<int>(std::min<int64_t>(
          needs_.layout.step_tokens, needs_.token_pages_in(memory.pages) * kPageTokens))),
      token_pages_(divide_up(most_tokens_, kPageTokens)),
      model_(model, weights,
             {.backend = device,
              .stage = rehearsed_stage(model, needs_.layout.stages[stage], has_every_layer),
              .pool = DevicePages::allocate(
                  device, needs_.state.stage_page_bytes[stage],
                  token_pages_ * (1 + needs_.state.window.pages) + needs_.sequence_pages()),
              .state = needs_.state.parts,
              .step_tokens = needs_.layout.step_tokens,
              .verified_rows = needs_.verified_rows,
              .context = kRehearsedDepth + most_tokens_}) {
  run_at(0, most_tokens_);
}

void Rehearsal::run_step(int tokens) { run_at(token_pages_ > 2 ? kRehearsedDepth : 0, tokens); }

// The pool has the tokens' pages first, then the lead, tail and state pages, and then a block of
// the window for each page of tokens.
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
  const std::vector<SampleRequest> samples(std::min(tokens, Transformer::kLogitRows));
  std::vector<SampledToken> results(samples.size());
  Batch batch;
  batch.add_run(first, text, pages, static_cast<int>(samples.size()),
                std::span(others).last(needs_.state.state_pages));
  batch.add_precise_pages(
      std::span(others).first(needs_.state.lead_pages),
      std::span(others).subspan(needs_.state.lead_pages, needs_.state.tail_pages));
  const int block_pages = needs_.state.window.pages;
  std::vector<PageId> blocks;
  for (const PageId page : pages) {
    for (int i = 0; i < block_pages; ++i) {
      blocks.push_back(token_pages_ + needs_.sequence_pages() + page * block_pages + i);
    }
  }
  batch.add_window_pages(blocks, 0, block_pages);

  const Rows residual = model_.begin(batch);
  if (stage_ != needs_.layout.first_embedding_stage()) {
    std::vector<float> values(static_cast<size_t>(tokens) * residual.width);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    device_.upload(residual.buffer, values);
  } else {
    model_.embed(residual);
  }
  if (stage_ == 0) model_.make_layer_inputs(residual);
  if (model_.stage().device == kMainDevice) {
    model_.sample(model_.run_layers(batch, nullptr), samples, results);
  } else {
    model_.run_early_layers(batch, nullptr);
  }
  device_.finish();
}

}  // namespace ternd
