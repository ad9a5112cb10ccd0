#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "tests/support/lone_sequence.h"
#include "tests/support/tiny_dflash.h"

namespace ternd::test {
namespace {

constexpr Token kOwnTokens[] = {70, 71, 300, 511};
constexpr Token kNeighboursTokens[] = {260, 301};
constexpr ScoredTokens kOwnPart{64, kOwnTokens};

// Two sequences have one pass. Gives the first one's guesses, and the logits of its first guess.
struct ScoredPass {
  ScoredPass(Runner& runner, const ScoredTokens& own, const ScoredTokens& neighbours) {
    const std::vector<Token> text = parity_prompt(6);
    const SampleRequest samples[] = {{.top_logprobs = 0, .logits = logits}, {.top_logprobs = 0}};
    const int first = runner.drafter()->limits().pool ? 0 : 5;
    LoneSequence sequences[] = {LoneSequence(runner, 0), LoneSequence(runner, 1)};
    DraftPlan plan;
    for (const int lane : {1, 0}) {
      sequences[lane].step(std::span(text).first(5));
      plan.segments.push_back({.rows = sequences[lane].segment(
                                   first, std::span(text).subspan(first), {&samples[lane], 1}),
                               .lane = lane,
                               .scored = lane == 0 ? own : neighbours,
                               .block_rows = 8});
    }
    runner.drafter()->submit(plan);
    const std::span<const DraftToken> all = runner.drafter()->collect();
    for (const DraftToken& guess : all.last(all.size() / 2)) {
      guesses.emplace_back(guess.token, guess.probability);
    }
  }

  std::vector<float> logits = std::vector<float>(512);
  std::vector<std::pair<Token, float>> guesses;
};

bool is_own(Token token) {
  return token < kOwnPart.leading || std::ranges::count(kOwnTokens, token) > 0;
}

void expect_only_own_part(Runner& runner, bool gives_logits) {
  const ScoredPass cut(runner, kOwnPart, kOwnPart);
  for (const auto& [token, probability] : cut.guesses) EXPECT_TRUE(is_own(token)) << token;
  for (const ScoredTokens& neighbours : {ScoredTokens{}, ScoredTokens{256, kNeighboursTokens}}) {
    const ScoredPass beside(runner, kOwnPart, neighbours);
    EXPECT_EQ(beside.guesses, cut.guesses);
    EXPECT_TRUE(beside.logits == cut.logits);
  }
  ScoredPass whole(runner, {}, kOwnPart);
  EXPECT_NE(whole.guesses, cut.guesses);
  if (!gives_logits) return;
  for (Token token = 0; token < 512; ++token) {
    if (!is_own(token)) whole.logits[token] = -std::numeric_limits<float>::infinity();
  }
  EXPECT_TRUE(cut.logits == whole.logits);
}

TEST(DraftHead, ScoresEachSequencesOwnPartWhateverItsNeighbourHas) {
  const TinyFile target("qwen35", "Q8_0", "mtp+rotated");
  expect_only_own_part(*target.load({.kind = DraftKind::kMtp}).runner, true);
  expect_only_own_part(*target.load({.kind = DraftKind::kModel, .file = &target.file()}).runner,
                       true);
  for (const std::string variant : {"plain", "selector", "markov"}) {
    SCOPED_TRACE(variant);
    const TinyDflash dflash("Q8_0", variant);
    const LoadedModel model = target.load({.kind = DraftKind::kDflash, .file = &dflash.file()});
    expect_only_own_part(*model.runner, variant != "selector");
  }
}

}  // namespace
}  // namespace ternd::test
