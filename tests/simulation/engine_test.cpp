#include "engine/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include "engine/base/error.h"
#include "tests/simulation/engine_reading.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr RunnerLimits kLimits{.pages = 40, .context = 2000, .step_tokens = 64, .vocabulary = 100};

// An engine whose steps last until the test ends them.
class GatedEngine {
 public:
  explicit GatedEngine(const EngineOptions& options) {
    auto runner = std::make_unique<FakeRunner>(kLimits);
    runner->before_step = [this](const StepPlan&) {
      if (open_) return;
      began_.release();
      may_end_.acquire();
    };
    engine_.emplace(std::move(runner), options);
  }
  ~GatedEngine() { open(); }

  Engine* operator->() { return &*engine_; }
  Engine& operator*() { return *engine_; }
  void await_step() { began_.acquire(); }
  void end_step() { may_end_.release(); }
  void open() {
    open_ = true;
    end_step();
  }

 private:
  std::atomic<bool> open_ = false;
  std::counting_semaphore<> began_{0};
  std::counting_semaphore<> may_end_{0};
  std::optional<Engine> engine_;
};

TEST(Engine, ServesManyThreadsThroughATinyPool) {
  RunnerLimits limits = kLimits;
  limits.context = 640;
  limits.pages = 14;
  limits.state_pages = 1;
  Engine engine(std::make_unique<FakeRunner>(limits), {.slots = 3, .unread_tokens = 8});
  std::vector<std::jthread> clients;
  for (uint32_t client = 0; client < 6; ++client) {
    clients.emplace_back([&, client] {
      for (uint32_t turn = 0; turn < 8; ++turn) {
        const GenerationRequest request = request_of(100 + 20 * turn, 200, client % 3);
        Generation generation = engine.submit(request);
        if ((client + turn) % 4 == 0) {
          generation.wait();
          continue;
        }
        EXPECT_EQ(read_all(generation).tokens, expected_output(request, limits).tokens);
      }
    });
  }
  clients.clear();
  const EngineStats stats =
      await_stats(engine, [](const EngineStats& s) { return s.running + s.waiting == 0; });
  EXPECT_EQ(stats.pages_in_use, 0);
  EXPECT_EQ(stats.cancellations, 12);
}

TEST(Engine, AnExceptionFromTheRunnerFailsEveryRequestThenAndAfter) {
  auto runner = std::make_unique<FakeRunner>(kLimits);
  std::binary_semaphore may_throw(0);
  runner->before_step = [&](const StepPlan&) {
    may_throw.acquire();
    fail("the card fell off the bus");
  };
  Engine engine(std::move(runner), {.slots = 1});
  Generation running = engine.submit(request_of(10, 10));
  Generation queued = engine.submit(request_of(10, 10));
  EXPECT_FALSE(engine.health().failure);
  may_throw.release();

  const auto names_the_cause = ThrowsMessage<Error>(HasSubstr("fell off the bus"));
  EXPECT_THAT([&] { running.wait(); }, names_the_cause);
  EXPECT_THAT([&] { queued.wait(); }, names_the_cause);
  EXPECT_THAT([&] { engine.submit(request_of(10, 10)).wait(); }, names_the_cause);
  EXPECT_EQ(running.poll().finish, FinishReason::kFailed);
  EXPECT_EQ(engine.health().failure, "the card fell off the bus");
}

TEST(Engine, ItsHeartbeatStopsInAStepAndGoesOnWhenIdle) {
  GatedEngine engine({});
  const auto await_beat = [&] {
    double before = 0;
    for (double silent = 0; silent >= before; silent = engine->health().silent_seconds) {
      before = silent;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  await_beat();
  const Generation generation = engine->submit(request_of(10, 10));
  engine.await_step();
  const double step_age = engine->stats().step_age_seconds;
  EXPECT_GE(engine->health().silent_seconds, step_age);
}

TEST(Engine, RefusesWhatTheModelCannotTake) {
  Engine engine(std::make_unique<FakeRunner>(kLimits), {});
  const auto refuses = [&](const GenerationRequest& request, const char* cause) {
    EXPECT_THAT([&] { engine.submit(request); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses({}, "empty");
  refuses(request_of(2001, 1), "2001 tokens");
  refuses({.prompt = {1, 100}}, "token 100");
  refuses({.prompt = {-1}}, "token -1");
  refuses({.prompt = {1}, .sampling = {.logit_bias = {{100, 1.0F}}}}, "logit_bias");
  refuses({.prompt = {1}, .top_logprobs = 21}, "top_logprobs");
  refuses({.prompt = {1}, .owner = {.weight = 0}}, "weight");
  EXPECT_EQ(engine.stats().waiting, 0);
}

TEST(Engine, ScoringOneTokenNeedsNoStep) {
  Engine engine(std::make_unique<FakeRunner>(kLimits), {});
  Generation generation = engine.submit({.prompt = {7}, .score_prompt = true});
  const GenerationUpdate output = read_all(generation);
  EXPECT_EQ(output.finish, FinishReason::kLength);
  EXPECT_TRUE(output.prompt_scores.empty());
  EXPECT_EQ(engine.stats().steps, 0);
}

TEST(Engine, AnswersDuringAStep) {
  GatedEngine engine({});
  Generation first = engine->submit(request_of(10, 5));
  engine.await_step();
  const Generation second = engine->submit(request_of(10, 5));
  const EngineStats stats = engine->stats();
  EXPECT_EQ(stats.running, 1);
  EXPECT_EQ(stats.waiting, 1);
  EXPECT_GT(stats.step_age_seconds, 0);
  EXPECT_TRUE(first.poll().tokens.empty());
}

TEST(Engine, AReaderThatLeavesEarlyLearnsWhatItUsed) {
  GatedEngine engine({.slots = 1});
  Generation prefilling = engine->submit(request_of(1000, 5));
  Generation queued = engine->submit(request_of(10, 5));
  engine.await_step();
  engine.end_step();
  engine.await_step();
  EXPECT_EQ(prefilling.poll().stats.prefilled_tokens, 2 * kLimits.step_tokens);
  const GenerationStats stats = queued.poll().stats;
  EXPECT_EQ(stats.prefilled_tokens, 0);
  EXPECT_GT(stats.queue_seconds, 0);
}

TEST(Engine, CancelsWithinAStepAtAnyStage) {
  GatedEngine engine({.slots = 2});
  std::vector<Generation> generations;
  generations.push_back(engine->submit(request_of(10, 500, 1)));
  engine.await_step();
  generations.push_back(engine->submit(request_of(1500, 10, 2)));
  generations.push_back(engine->submit(request_of(10, 10, 3)));
  engine.end_step();
  engine.await_step();
  ASSERT_EQ(engine->stats().running, 2);
  ASSERT_EQ(engine->stats().waiting, 1);

  generations.clear();
  engine.open();
  const EngineStats stats =
      await_stats(*engine, [](const EngineStats& s) { return s.cancellations == 3; });
  EXPECT_EQ(stats.steps, 2);
  EXPECT_EQ(stats.running + stats.waiting, 0);
  EXPECT_EQ(stats.pages_in_use, 0);
}

TEST(Engine, StopIsNotACancellation) {
  Engine engine(std::make_unique<FakeRunner>(kLimits), {.unread_tokens = 4});
  Generation generation = engine.submit(request_of(10, 1000));
  generation.wait();
  generation.stop();
  EXPECT_EQ(generation.wait().finish, FinishReason::kCancelled);
  const EngineStats stats =
      await_stats(engine, [](const EngineStats& s) { return s.running + s.waiting == 0; });
  EXPECT_EQ(stats.cancellations, 0);
  EXPECT_LE(stats.generated_tokens, 8);
}

TEST(Engine, ASlowReaderPausesOnlyItself) {
  Engine engine(std::make_unique<FakeRunner>(kLimits), {.slots = 1, .unread_tokens = 16});
  const GenerationRequest large = request_of(1900, 50, 1);
  const GenerationRequest other = request_of(1900, 50, 2);
  Generation slow = engine.submit(large);
  Generation quick = engine.submit(other);
  EXPECT_EQ(read_all(quick).tokens, expected_output(other, kLimits).tokens);
  EXPECT_EQ(engine.stats().preemptions, 1);

  GenerationUpdate total = slow.poll();
  EXPECT_EQ(total.tokens.size(), 16);
  append(total, read_all(slow));
  EXPECT_EQ(total.tokens, expected_output(large, kLimits).tokens);
}

TEST(Engine, CallsBackForEachUpdateButNotAfterTheHandleIsGone) {
  std::atomic<int> calls = 0;
  GatedEngine engine({});
  std::optional<Generation> generation = engine->submit(request_of(10, 50), [&] { ++calls; });
  for (int step = 0; step < 3; ++step) {
    engine.await_step();
    engine.end_step();
  }
  engine.await_step();
  EXPECT_EQ(calls, 3);
  generation.reset();
  engine.open();
  await_stats(*engine, [](const EngineStats& s) { return s.cancellations == 1; });
  EXPECT_EQ(calls, 3);
}

TEST(Engine, AWatchSeesEachStateOfARequest) {
  GatedEngine engine({.slots = 1});
  Generation first = engine->submit(request_of(100, 500));
  const RequestWatch watch = first.watch();
  const auto next_step = [&] {
    engine.end_step();
    engine.await_step();
  };
  engine.await_step();
  GenerationRequest request = request_of(10, 500, 2);
  request.owner.tenant = "other";
  EXPECT_EQ(watch.progress().state, RequestState::kPrompt);
  next_step();
  EXPECT_EQ(watch.progress().stats.prompt_progress, 64);
  EXPECT_EQ(watch.progress().stats.prefilled_tokens, 100);
  next_step();
  EXPECT_EQ(watch.progress().state, RequestState::kGenerating);
  EXPECT_EQ(watch.progress().stats.generated_tokens, 1);

  const Generation second = engine->submit(request);
  EXPECT_EQ(second.watch().progress().state, RequestState::kQueued);
  while (second.watch().progress().state == RequestState::kQueued) next_step();
  EXPECT_EQ(watch.progress().state, RequestState::kPaused);
  EXPECT_EQ(std::ssize(first.poll().tokens), watch.progress().stats.generated_tokens);
  first.stop();
  EXPECT_EQ(watch.progress().state, RequestState::kFinished);
}

TEST(Engine, ReportsAPromptsProgressOnlyIfAsked) {
  for (const bool reports_progress : {false, true}) {
    GatedEngine engine({});
    GenerationRequest request = request_of(200, 1);
    request.reports_progress = reports_progress;
    std::atomic<int> calls = 0;
    Generation generation = engine->submit(request, [&] { ++calls; });
    for (int step = 0; step < 3; ++step) {
      if (step > 0) engine.end_step();
      engine.await_step();
      EXPECT_EQ(calls, reports_progress ? step + 1 : 0);
      const GenerationUpdate update = reports_progress ? generation.wait() : generation.poll();
      EXPECT_EQ(update.stats.prompt_progress, 64 * step);
    }
  }
}

TEST(Engine, ShutdownEndsGenerationsThatOutliveIt) {
  std::atomic<int> calls = 0;
  auto engine = std::make_unique<Engine>(std::make_unique<FakeRunner>(kLimits),
                                         EngineOptions{.unread_tokens = 2});
  Generation generation = engine->submit(request_of(10, 50), [&] { ++calls; });
  await_stats(*engine, [](const EngineStats& s) { return s.generated_tokens == 2; });
  engine.reset();
  EXPECT_EQ(calls, 3);
  const GenerationUpdate update = generation.wait();
  EXPECT_EQ(update.tokens.size(), 2);
  EXPECT_EQ(update.finish, FinishReason::kCancelled);
}

}  // namespace
}  // namespace ternd::test
