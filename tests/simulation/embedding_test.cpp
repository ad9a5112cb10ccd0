#include <gtest/gtest.h>

#include <random>

#include "tests/simulation/device_simulation.h"
#include "tests/simulation/encoder_simulation.h"

namespace ternd::test {
namespace {

class Embeddings : public testing::Test {
 protected:
  void run_until_finished(const EmbeddingClient& client) {
    while (!client.received.finish) ASSERT_TRUE(device.step());
  }

  static double latency_of(const EmbeddingClient& client) {
    return client.finished_at - client.arrives_at;
  }

  EncoderSimulation encoder{{.noise = 0.1}};
  DeviceSimulation device{&encoder};
};

TEST_F(Embeddings, AVectorIsTheSameUnderAnyLoad) {
  std::mt19937 random(1);
  const char* const names[] = {"a", "b", "c"};
  for (uint32_t i = 0; i < 120; ++i) {
    const int count = 1 + static_cast<int>(random() % 12);
    const EmbeddingRequest request = inputs_of(count, 1, i % 30 == 0 ? 2048 : 60, i);
    const uint32_t tenant = random() % 3;
    EmbeddingClient& client =
        encoder.add(owned(request, names[tenant], 1 + tenant, names[random() % 3]), 0.2 * i);
    if (i % 3 == 1) client.cancels_at = client.arrives_at + 0.002 * i;
  }
  device.finish_and_check();
  EXPECT_FALSE(encoder.model_scheduler().has_work());
}

TEST_F(Embeddings, InputsAreBatchedAcrossRequestsAndTenants) {
  for (uint32_t i = 0; i < 300; ++i) encoder.add(owned(inputs_of(1, 10, 10, i), i % 2 ? "a" : "b"));
  device.finish_and_check();
  const auto largest = std::ranges::max(encoder.steps(), {}, &EncoderStepRecord::inputs);
  EXPECT_GE(largest.inputs, 30);
  // Alone, each input would take 1 ms a layer, half of it for reading the weights.
  EXPECT_LT(device.now(), 0.6 * 300 * kEncoderLimits.layers * 0.001);
}

TEST_F(Embeddings, StepsAreShortEvenWithNoStream) {
  encoder.add(inputs_of(300, 5, 300, 1));
  device.finish_and_check();
  for (const EncoderStepRecord& step : encoder.steps()) EXPECT_LE(step.seconds, 0.1);
  EXPECT_GT(device.now() / static_cast<double>(encoder.steps().size()), 0.025);
}

TEST_F(Embeddings, TenantsShareByWeightWhateverTheirRequestsAndUsers) {
  for (uint32_t i = 0; i < 6; ++i) {
    encoder.add(owned(inputs_of(100, 200, 400, i), "many", 1, i % 2 ? "x" : "y"));
  }
  encoder.add(owned(inputs_of(2000, 10, 50, 9), "one", 3));
  device.run_until(30);
  EXPECT_NEAR(device.seconds_of("one") / device.now(), 0.75, 0.03);
}

TEST_F(Embeddings, ShortInputsOvertakeLongOnesBetweenTheirLayers) {
  for (const char* user : {"x", "y", "z"}) {
    encoder.add(owned(inputs_of(2, 2048, 2048, 1), "long", 1, user));
  }
  // One layer of a long input takes 0.19 s, and all of them 2.2 s.
  for (uint32_t i = 0; i < 10; ++i) {
    const EmbeddingClient& query = encoder.add(owned(inputs_of(1, 10, 10, i), "short"), 0.7);
    run_until_finished(query);
    EXPECT_LT(latency_of(query), 0.45) << i;
  }
  device.finish_and_check();
}

TEST_F(Embeddings, AQueryDoesNotWaitForItsOwnUsersWholeIndexing) {
  const EmbeddingClient& indexing = encoder.add(inputs_of(400, 100, 100, 1));
  const EmbeddingClient& query = encoder.add(inputs_of(1, 10, 10, 2), 1);
  device.finish_and_check();
  EXPECT_LT(latency_of(query), latency_of(indexing) / 10);
}

TEST_F(Embeddings, ACancelledRequestStopsWithinAStepAndCountsWhatItUsed) {
  EmbeddingClient& client = encoder.add(inputs_of(10, 2000, 2000, 1));
  client.cancels_at = 3;  // within its second input
  device.finish_and_check();
  EXPECT_LT(device.now(), 3.25);
  EXPECT_EQ(client.received.stats.prefilled_tokens, 4000);
  EXPECT_EQ(client.received.stats.prompt_progress, 2000);
}

}  // namespace
}  // namespace ternd::test
