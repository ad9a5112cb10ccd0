#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/engine.h"
#include "engine/speculation/guesses.h"
#include "tests/simulation/device_simulation.h"
#include "tests/simulation/engine_reading.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

// The parameter says whether a span's rows go through together.
class PictureTest : public testing::TestWithParam<bool> {
 protected:
  static SimulationOptions options(int slots = 8) {
    return {.limits = {.pages = 300,
                       .context = 4096,
                       .step_tokens = 512,
                       .vocabulary = 100,
                       .window_tokens = 128,
                       .window_pages = 2,
                       .layers = 30,
                       .joins_media = GetParam()},
            .slots = slots,
            .projector = ProjectorSpeed{.seconds_per_row = 0.2}};
  }

  // Ten tokens, a picture, and ten more.
  static GenerationRequest showing(int picture, int rows, const std::string& tenant = "") {
    GenerationRequest request = of_tenant(request_of(rows + 20, 3), tenant);
    request.media = {fake_span(picture, 10, rows)};
    return request;
  }
};

TEST_P(PictureTest, TheNextTurnNeitherDecodesNorEncodesEvenIfItsHitEndsInThePicture) {
  Simulation simulation(options());
  const Client& first = serve_alone(simulation, showing(1, 270));
  EXPECT_EQ(first.received.stats.encoded_spans, 1);
  const Client& second = serve_alone(simulation, next_turn(first, 100));
  EXPECT_EQ(second.received.stats.cached_tokens, GetParam() ? 0 : 256);
  EXPECT_EQ(serve_alone(simulation, next_turn(second, 10)).received.stats.cached_tokens, 384);
  EXPECT_EQ(simulation.projector().decoded, 1);
  EXPECT_EQ(simulation.scheduler().stats().pictures.cached, 2);
}

TEST_P(PictureTest, AnotherPictureOrScopeHitsNothing) {
  Simulation simulation(options());
  const Client& first = serve_alone(simulation, showing(1, 240));
  EXPECT_EQ(cached_of(simulation, showing(2, 240)), 0);
  EXPECT_EQ(cached_of(simulation, showing(1, 240, "other")), 0);
  EXPECT_EQ(simulation.projector().decoded, 3);
  EXPECT_EQ(cached_of(simulation, first.request), 256);
}

TEST_P(PictureTest, SeveralChoicesEncodeItOnce) {
  Simulation simulation(options());
  for (int choice = 0; choice < 4; ++choice) simulation.add(showing(1, 270));
  finish_and_check(simulation);
  EXPECT_EQ(simulation.projector().decoded, 1);
}

TEST_P(PictureTest, ALargeOneKeepsToTheStepTimeAndGetsHalfOfIt) {
  Simulation simulation(options());
  simulation.add(of_tenant(request_of(10, 700), "stream"));
  simulation.add(showing(1, 256, "viewer"), 2);
  finish_and_check(simulation);
  double on_picture = 0;
  double all = 0;
  for (const StepRecord& step : simulation.steps()) {
    if (step.picture_seconds == 0) continue;
    ASSERT_EQ(step.decoding_rows, 1);
    EXPECT_LE(step.seconds, step.limit_seconds());
    on_picture += step.picture_seconds;
    all += step.seconds;
  }
  EXPECT_GT(on_picture, 50);
  EXPECT_GT(on_picture / all, 0.5);
}

TEST_P(PictureTest, ItKeepsToItsTurnBesideAnotherModelsStream) {
  Simulation viewer(options());
  Simulation other(SimulationOptions{});
  const Client& stream = other.add(request_of(10, 400));
  viewer.add(showing(1, 100), 2).request.max_tokens = 1;
  DeviceSimulation({&viewer, &other}).finish_and_check();
  EXPECT_LE(longest_gap(stream), 3 * other.steps().back().plain_seconds);
}

TEST_P(PictureTest, EncodingIsUnderTheTenantsShare) {
  Simulation alone(options());
  const double usual = serve_alone(alone, request_of(2000, 1)).token_times.front();

  Simulation simulation(options());
  for (int picture = 0; picture < 3; ++picture) simulation.add(showing(picture, 500, "viewer"));
  const Client& text = simulation.add(of_tenant(request_of(2000, 1), "reader"), 1);
  finish_and_check(simulation);
  EXPECT_NEAR((text.token_times.front() - 1) / usual, 2, 0.3);
}

TEST_P(PictureTest, ASmallOneDoesNotWaitForAnotherTenantsCrowdOfLargeOnes) {
  Simulation simulation(options(/*slots=*/1));
  for (int picture = 0; picture < 6; ++picture) {
    GenerationRequest request = showing(picture, 500, "crowd");
    request.owner.user = std::to_string(picture);
    simulation.add(request, picture > 0 ? 2 : 0);
  }
  const Client& small = simulation.add(showing(9, 10, "other"), 1);
  int most_pages = 0;
  while (simulation.step()) {
    ASSERT_TRUE(simulation.audit());
    most_pages = std::max(most_pages, simulation.scheduler().stats().pages_in_use);
  }
  simulation.check_outputs();
  EXPECT_LT(small.token_times.back(), 40) << "a large one takes 100 s";
  EXPECT_LE(most_pages, 3 * 27) << "only a few of the crowd have begun at a time";
}

TEST_P(PictureTest, TwoThatDoNotFitTogetherDoNotKeepUndoingEachOther) {
  SimulationOptions tight = options();
  tight.limits.context = 10 * kPageTokens;
  tight.limits.pages = pages_for_one_request(tight.limits);
  Simulation simulation(tight);
  simulation.add(showing(1, 500, "ann"));
  simulation.add(showing(2, 500, "bob"), 1);
  while (simulation.step()) ASSERT_LT(simulation.now(), 230) << "each takes under 110 s alone";
  simulation.check_outputs();
  EXPECT_EQ(simulation.projector().decoded, 2);
}

TEST_P(PictureTest, ASequenceTakesItsSlotBackOnceItsPictureIsDecoded) {
  Simulation simulation(options(/*slots=*/1));
  const Client& first = simulation.add(showing(1, 10));
  const Client& later = simulation.add(request_of(10, 500, 2));
  finish_and_check(simulation);
  EXPECT_LT(later.token_times.front(), first.token_times.front());
  EXPECT_LT(first.token_times.back(), later.token_times[30]);
}

TEST_P(PictureTest, ADamagedOneFailsOnlyItsRequest) {
  const RunnerLimits limits = options().limits;
  double clock = 0;
  Engine engine(std::make_unique<FakeRunner>(limits), {}, nullptr,
                std::make_unique<FakeProjector>(ProjectorSpeed{.decoding_seconds = 0}, clock));
  Generation damaged = engine.submit(showing(kDamagedPicture, 100));
  Generation sound = engine.submit(showing(1, 100));
  EXPECT_THAT([&] { read_all(damaged); },
              testing::ThrowsMessage<Error>(testing::StrEq("the picture is damaged")));
  EXPECT_TRUE(read_all(sound).tokens == expected_output(showing(1, 100), limits).tokens);
  EXPECT_FALSE(engine.health().failure);
  EXPECT_EQ(engine.stats().pages_in_use, 0);
}

TEST_P(PictureTest, WhatCannotBeComputedIsRefusedAtOnce) {
  const auto refusal = [](const GenerationRequest& request) -> std::string {
    try {
      const Sequence sequence(1, request, options().limits, 0);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(refusal(showing(1, 513)),
            GetParam() ? "a picture has 513 rows, but a step holds 512" : "");
  GenerationRequest request = showing(1, 100);
  request.prompt.resize(110);
  EXPECT_EQ(refusal(request), "the prompt must have text after its last picture");
  request.score_prompt = true;
  EXPECT_EQ(refusal(request), "a prompt with pictures has no log-probabilities");
  Engine blind(std::make_unique<FakeRunner>(options().limits), {});
  EXPECT_THROW(blind.submit(showing(1, 100)), Error);
}

TEST(PictureLookup, GuessesStopWhereTheirSourceBecomesAPicture) {
  for (const bool has_picture : {false, true}) {
    GenerationRequest request{.prompt = {1, 2, 3, 4, 5, 9, 9, 9, 9, 9, 9, 9, 6}, .max_tokens = 20};
    if (has_picture) request.media = {fake_span(1, 5, 7)};
    Sequence sequence(1, request, SimulationOptions{}.limits, 0);
    sequence.on_admitted(0);
    sequence.on_step(std::vector<SampledToken>{{.token = 1}, {.token = 2}, {.token = 3}}, 0);
    Acceptance acceptance;
    update_lookup(sequence, acceptance, nullptr);
    EXPECT_EQ(Guesses(sequence, 6, acceptance, nullptr).chances().size(), has_picture ? 2 : 6);
  }
}

INSTANTIATE_TEST_SUITE_P(Joined, PictureTest, testing::Bool());

}  // namespace
}  // namespace ternd::test
