#include "engine/sequence/sampling_state.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "tests/support/fake_runner.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

std::vector<LogitAdjustment> adjustments_after(const SamplingParams& params,
                                               std::vector<Token> tokens,
                                               const std::vector<Token>& generated) {
  SamplingState state(params, tokens, static_cast<int>(generated.size()));
  for (const Token token : generated) {
    tokens.push_back(token);
    state.append(tokens);
  }
  const SampleRequest request = state.request();
  EXPECT_EQ(request.position, std::ssize(tokens));
  return {request.adjustments.begin(), request.adjustments.end()};
}

TEST(SamplingState, PassesTheParametersOnAndAdjustsNothingByDefault) {
  const SamplingParams params{
      .temperature = 0.7F, .top_k = 5, .top_p = 0.9F, .min_p = 0.1F, .seed = 42};
  const std::vector<Token> prompt{1, 2, 3};
  const SamplingState state(params, prompt, 10);
  EXPECT_THAT(
      state.request(),
      FieldsAre(std::nullopt, 0.7F, 5, 0.9F, 0.1F, FieldsAre(0, 1, 0, 0.1F, 0, 1), 42, 3,
                testing::IsEmpty(), std::nullopt, false, testing::IsEmpty(), testing::IsEmpty()));
}

TEST(SamplingState, PresenceAndFrequencyCountOnlyGeneratedTokens) {
  EXPECT_THAT(adjustments_after({.presence_penalty = 1, .frequency_penalty = 0.25F}, {1, 2, 2},
                                {5, 2, 5, 5}),
              ElementsAre(FieldsAre(2, 1, -1.25F), FieldsAre(5, 1, -1.75F)));
}

TEST(SamplingState, TheRepeatWindowIncludesThePrompt) {
  const auto with_window = [](int window) {
    return adjustments_after({.repeat_penalty = 2, .repeat_last_n = window}, {1, 2, 3}, {3, 4});
  };
  EXPECT_THAT(with_window(0), ElementsAre());
  EXPECT_THAT(with_window(3), ElementsAre(FieldsAre(3, 2, 0), FieldsAre(4, 2, 0)));
  EXPECT_EQ(with_window(4).size(), 3);
  EXPECT_EQ(with_window(-1).size(), 4);
}

TEST(SamplingState, MergesBiasesAndPenaltiesOfOneToken) {
  constexpr float kBan = -std::numeric_limits<float>::infinity();
  const SamplingParams params{.repeat_penalty = 2,
                              .presence_penalty = 0.5F,
                              .logit_bias = {{7, 1.0F}, {3, kBan}, {7, 2.0F}, {3, 5.0F}}};
  EXPECT_THAT(adjustments_after(params, {7}, {7}),
              ElementsAre(FieldsAre(3, 1, kBan), FieldsAre(7, 2, 2.5F)));
}

TEST(SamplingState, AgreesWithCountingFromScratch) {
  const SamplingParams params{.repeat_penalty = 2, .repeat_last_n = 20, .frequency_penalty = 1};
  const std::vector<Token> generated = random_tokens(150, 2);
  std::vector<testing::Matcher<LogitAdjustment>> expected;
  for (Token token = 0; token < 100; ++token) {
    const auto count = std::count(generated.begin(), generated.end(), token);
    const bool recent = std::count(generated.end() - 20, generated.end(), token) > 0;
    if (count > 0) expected.push_back(FieldsAre(token, recent ? 2 : 1, -count));
  }
  EXPECT_THAT(adjustments_after(params, random_tokens(50, 1), generated),
              testing::ElementsAreArray(expected));
}

TEST(SamplingState, DryGrowsWithTheRepetitionAndJoinsTheOtherPenalties) {
  const SamplingParams params{.logit_bias = {{4, 1.0F}, {5, 1.0F}},
                              .dry = {.multiplier = 3, .base = 2}};
  // 1 2 3 came before 4, and 2 3 before 9. The 3 alone before 8 is allowed.
  EXPECT_THAT(adjustments_after(params, {1, 2, 3, 4, 2, 3, 9, 3, 8, 1}, {2, 3}),
              ElementsAre(FieldsAre(4, 1, 1 - 6), FieldsAre(5, 1, 1), FieldsAre(9, 1, -3)));
}

TEST(SamplingState, DryForgetsARetractedToken) {
  const SamplingParams params{.dry = {.multiplier = 1}};
  const std::vector<Token> tokens{1, 2, 3, 1, 2, 7};
  SamplingState state(params, std::span(tokens).first(5), 1);
  state.append(tokens);
  EXPECT_THAT(state.request().adjustments, testing::IsEmpty());
  state.retract(tokens);
  EXPECT_THAT(state.request().adjustments, ElementsAre(FieldsAre(3, 1, -1)));
}

// A search that compared each place anew would take half a million million steps.
TEST(SamplingState, DryCopesWithAContextOfOneToken) {
  const SamplingParams params{.dry = {.multiplier = 1}};
  EXPECT_THAT(adjustments_after(params, std::vector<Token>(1'000'000, 5), {5}),
              ElementsAre(FieldsAre(5, 1, testing::Lt(-1e30F))));
}

}  // namespace
}  // namespace ternd::test
