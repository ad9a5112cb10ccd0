#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <mutex>
#include <semaphore>
#include <thread>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "engine/engine.h"
#include "tests/simulation/engine_reading.h"
#include "tests/simulation/fake_encoder.h"
#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr RunnerLimits kChatLimits{
    .pages = 40, .context = 2000, .step_tokens = 64, .vocabulary = 100};
constexpr RunnerLimits kCausalEmbedderLimits{
    .pages = 20, .context = 1000, .step_tokens = 64, .vocabulary = 100, .vector_size = 3};

void expect_reply(Engine& engine, const GenerationRequest& request) {
  Generation generation = engine.submit(request);
  EXPECT_EQ(read_all(generation).tokens, expected_output(request, kChatLimits).tokens);
}

void expect_vectors(Engine& engine, const EmbeddingRequest& request) {
  const GenerationUpdate update = engine.embed(request).wait();
  EXPECT_EQ(update.finish, FinishReason::kLength);
  EXPECT_EQ(update.vectors, expected_vectors(request));
  EXPECT_EQ(update.stats.prefilled_tokens, tokens_in(request));
}

TEST(EngineThread, AFailingModelFailsOnlyItsOwnRequests) {
  const auto thread = start_engine_thread();
  auto encoder = std::make_unique<FakeEncoder>();
  encoder->before_step = [](const EncoderStep& step) {
    if (step.first_layer > 0) fail("a layer is broken");
  };
  Engine broken(std::move(encoder), {}, thread);
  Engine sound(std::make_unique<FakeRunner>(kChatLimits), {.unread_tokens = 4}, thread);
  const GenerationRequest request = request_of(10, 50);
  Generation under_way = sound.submit(request);
  for (uint32_t i = 0; i < 2; ++i) {
    EXPECT_THAT([&] { broken.embed(inputs_of(3, 5, 9, i)).wait(); },
                ThrowsMessage<Error>(HasSubstr("a layer is broken")));
  }
  EXPECT_EQ(read_all(under_way).tokens, expected_output(request, kChatLimits).tokens);
  EXPECT_EQ(broken.health().failure, "a layer is broken");
  EXPECT_EQ(broken.stats().running + broken.stats().waiting, 0);
  EXPECT_FALSE(sound.health().failure);
}

// Each request holds its model, so a replaced one is destroyed by whichever client finishes last.
TEST(EngineThread, AReplacedModelFinishesItsRequestsWhileOthersRun) {
  const auto thread = start_engine_thread();
  int steps = 0;  // unguarded, so that the thread sanitizer would see steps overlap
  const auto load = [&] {
    auto runner = std::make_unique<FakeRunner>(kChatLimits);
    runner->before_step = [&](const StepPlan&) { ++steps; };
    return std::make_shared<Engine>(std::move(runner), EngineOptions{.unread_tokens = 8}, thread);
  };
  std::mutex mutex;
  std::shared_ptr<Engine> current = load();
  const std::weak_ptr<Engine> first = current;
  Engine embedder(std::make_unique<FakeEncoder>(), {}, thread);
  std::vector<std::jthread> clients;
  for (uint32_t client = 0; client < 4; ++client) {
    clients.emplace_back([&, client] {
      for (uint32_t turn = 0; turn < 10; ++turn) {
        std::shared_ptr<Engine> held;
        {
          const std::lock_guard lock(mutex);
          held = turn % 2 == 0 ? std::exchange(current, load()) : current;
        }
        expect_reply(*held, request_of(100, 40, client));
        expect_vectors(embedder, inputs_of(5, 1, 100, turn));
      }
    });
  }
  clients.clear();
  EXPECT_TRUE(first.expired());
  EXPECT_GT(steps, 40 * 40 / 4);
}

TEST(EngineThread, RemovingAModelCancelsItsRequestsAndNoOthers) {
  const auto thread = start_engine_thread();
  const EngineOptions options{.unread_tokens = 2};
  auto leaving =
      std::make_unique<Engine>(std::make_unique<FakeRunner>(kChatLimits), options, thread);
  Engine staying(std::make_unique<FakeRunner>(kChatLimits), options, thread);
  const GenerationRequest request = request_of(10, 50);
  Generation ended = leaving->submit(request);
  Generation kept = staying.submit(request);
  leaving.reset();
  EXPECT_EQ(read_all(ended).finish, FinishReason::kCancelled);
  EXPECT_EQ(read_all(kept).tokens, expected_output(request, kChatLimits).tokens);
}

TEST(Embed, ACausalModelReadsLongInputsInChunksAndSharesPrefixes) {
  Engine engine(std::make_unique<FakeRunner>(kCausalEmbedderLimits), {});
  EmbeddingRequest request = inputs_of(20, 1, 800, 1);
  const std::vector<Token> query = random_tokens(130, 2);
  std::vector<float> expected;
  for (EmbeddingInput& input : request.inputs) {
    input.tokens.insert(input.tokens.begin(), query.begin(), query.end());
    FakeModel model(kCausalEmbedderLimits.vocabulary, 0);
    for (const Token token : input.tokens) model.read(model.slot_for(token));
    expected.resize(expected.size() + 3);
    write_vector(model.hash(), std::span(expected).last(3));
  }
  const GenerationUpdate update = engine.embed(request).wait();
  EXPECT_EQ(update.vectors, expected);
  EXPECT_EQ(update.stats.prefilled_tokens, tokens_in(request));
  EXPECT_EQ(update.stats.cached_tokens, 19 * 128);
  EXPECT_EQ(engine.stats().computed_tokens, tokens_in(request) - 19 * 128);
}

TEST(Embed, RefusesWhatTheModelCannotTake) {
  Engine engine(std::make_unique<FakeEncoder>(), {});
  const auto refuses = [&](const EmbeddingRequest& request, const char* cause) {
    EXPECT_THAT([&] { engine.embed(request); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  const EmbeddingInput good{.tokens = {1}};
  refuses({}, "no inputs");
  refuses({.inputs = {good, EmbeddingInput()}}, "input 1 is empty");
  refuses(inputs_of(1, 2049, 2049, 1), "input 0 has 2049 tokens, but the context holds 2048");
  refuses({.inputs = {EmbeddingInput{.tokens = {100}}}}, "token 100");
  refuses({.inputs = {EmbeddingInput{.tokens = {1}, .second_text_at = 2}}}, "second text");
  refuses({.inputs = {good}, .owner = {.weight = 0}}, "weight");
  EXPECT_THAT([&] { engine.submit(request_of(1, 1)); },
              ThrowsMessage<Error>(HasSubstr("cannot generate")));
  Engine chat(std::make_unique<FakeRunner>(kChatLimits), {});
  EXPECT_THAT([&] { chat.embed({.inputs = {good}}); },
              ThrowsMessage<Error>(HasSubstr("cannot embed")));
}

TEST(Embed, CountsRequestsAndIsCancelledBetweenLayers) {
  std::binary_semaphore began(0);
  std::binary_semaphore may_end(0);
  auto encoder = std::make_unique<FakeEncoder>();
  encoder->before_step = [&](const EncoderStep&) {
    began.release();
    may_end.acquire();
  };
  Engine engine(std::move(encoder), {});
  {
    const Generation generation = engine.embed(inputs_of(100, 8, 8, 1));
    began.acquire();
    const RequestProgress progress = generation.watch().progress();
    EXPECT_EQ(progress.state, RequestState::kPrompt);
    EXPECT_EQ(progress.stats.prefilled_tokens, 64);
    const EngineStats stats = engine.stats();
    EXPECT_EQ(stats.running, 1);
    EXPECT_EQ(stats.waiting, 0);
    EXPECT_EQ(stats.tenants.at(0).running, 1);
  }
  may_end.release();
  const EngineStats stats =
      await_stats(engine, [](const EngineStats& s) { return s.cancellations == 1; });
  EXPECT_EQ(stats.steps, 1);
  EXPECT_EQ(stats.running + stats.waiting, 0);
}

}  // namespace
}  // namespace ternd::test
