// What the back end asks of a driver. These tests stand between the two, and run no shader.

#include <gmock/gmock.h>

#include "kernels/device_error.h"
#include "tests/support/errors.h"
#include "tests/support/full_size.h"
#include "tests/support/placed_model.h"
#include "tests/vulkan/software_card.h"

namespace ternd::test {
namespace {

struct Calls {
  int submissions = 0;
  int waits = 0;
  int launches = 0;  // that were recorded
  int barriers = 0;
  int allocations = 0;
  VkResult wait_result = VK_SUCCESS;
};

Calls calls;

vulkan::Api counting_api() {
  vulkan::Api api = vulkan::open_api();
  api.CreateComputePipelines = [](auto, auto, auto, auto, auto, VkPipeline* made) {
    *made = nullptr;
    return VK_SUCCESS;
  };
  api.CmdBindPipeline = [](auto, auto, auto) {};
  api.CmdDispatch = [](auto, auto, auto, auto) { ++calls.launches; };
  api.CmdPipelineBarrier = [](auto, auto, auto, auto, auto, auto, auto, auto, auto, auto) {
    ++calls.barriers;
  };
  api.QueueSubmit = [](auto, auto, auto, auto) {
    ++calls.submissions;
    return VK_SUCCESS;
  };
  api.WaitSemaphores = [](auto, auto, auto) {
    ++calls.waits;
    return calls.wait_result;
  };
  api.AllocateMemory = [](auto device, auto info, auto callbacks, auto memory) {
    ++calls.allocations;
    return vulkan::open_api().AllocateMemory(device, info, callbacks, memory);
  };
  return api;
}

class VulkanStream : public SoftwareCard {
 protected:
  VulkanStream() { calls = {}; }

  // The software driver, posing as a card with so much memory of its own.
  static std::shared_ptr<Backend> open_counted(int64_t bytes = int64_t{16} << 30) {
    vulkan::Card discrete = card();
    discrete.info.shares_ram = discrete.tells_budget = false;
    discrete.info.bytes = bytes;
    discrete.submission_work = 300'000'000'000;
    return vulkan::make_backend(std::make_shared<vulkan::Context>(counting_api(), discrete));
  }
};

TEST_F(VulkanStream, ARepeatedStepIsOneSubmissionAndOneWait) {
  const PlacedModel model(
      {"", "qwen35moe", "Q4_K", "mtp", CacheType::kTurbo3, Guesser::kMtp, {}, {}, false});
  const LoadedModel gpu = model.load(open_counted());
  // The first step also uploads tables, which cuts it in pieces.
  run_blank_step(*gpu.runner, kPageTokens - 4, 1);
  run_blank_step(*gpu.runner, kPageTokens - 3, 1);
  EXPECT_GT(calls.launches, 20);
  for (Position position = kPageTokens - 2; position < kPageTokens + 2; ++position) {
    SCOPED_TRACE(position);
    calls = {};
    run_blank_step(*gpu.runner, position, 1);
    EXPECT_EQ(calls.submissions, 1);
    EXPECT_EQ(calls.waits, 1);
    EXPECT_EQ(calls.launches, 0);
    EXPECT_EQ(calls.allocations, 0);
  }
}

TEST_F(VulkanStream, FullSizeModelsDecodeInFewLaunches) {
  if (!asked_depth()) GTEST_SKIP() << "it packs large matrices; set TERND_CHECKS";
  const auto runner = full_size_runner("bonsai2-27b:pq2_0", open_counted());
  run_blank_step(*runner, 4, 1);
  calls = {};
  run_blank_step(*runner, 5, 1);
  RecordProperty("launches", calls.launches);
  RecordProperty("barriers", calls.barriers);
  EXPECT_GE(calls.launches, 64 * 4);
  EXPECT_LE(calls.launches, 1000);
  EXPECT_LE(calls.barriers, 730);
  calls = {};
  run_blank_step(*runner, 100'000, 1);
  EXPECT_LE(calls.launches, 1000);
  EXPECT_EQ(calls.submissions, 1);
  calls = {};
  run_blank_step(*runner, 0, kTestGpu.step_tokens);
  EXPECT_GE(calls.submissions, 20) << "a prompt must not keep the card busy with one submission";
  EXPECT_EQ(calls.waits, 1);
}

TEST_F(VulkanStream, ALostDeviceIsADeviceError) {
  const PlacedModel model({"", "llama", "Q8_0", "plain"});
  const LoadedModel gpu = model.load(open_counted());
  calls.wait_result = VK_ERROR_DEVICE_LOST;
  EXPECT_THAT([&] { run_blank_step(*gpu.runner, 0, 1); },
              testing::ThrowsMessage<DeviceError>(testing::HasSubstr("the device was lost")));
  EXPECT_THAT([&] { model.load(open_counted()); },
              FailsWith("the GPU failed while the model was loading"));
}

TEST_F(VulkanStream, MemoryIsRefusedBeyondTheCardsOwnAndBorrowedMemoryComesBack) {
  const std::shared_ptr<Backend> gpu = open_counted(int64_t{3} << 29);
  const int64_t before = gpu->free_bytes().value();
  EXPECT_THROW(gpu->allocate_pages(2048, 1 << 20), std::bad_alloc);
  EXPECT_EQ(gpu->free_bytes(), before);
  gpu->borrow_memory([&] {
    gpu->allocate(100 << 20);
    EXPECT_EQ(gpu->free_bytes(), before - (100 << 20));
  });
  EXPECT_EQ(gpu->free_bytes(), before);
}

TEST_F(VulkanStream, AProfileTimesEachOperation) {
  const std::unique_ptr<Backend> gpu = open();
  const Rows rows{gpu->allocate(1 << 20), 4, 1 << 16};
  std::vector<OperationTime> profile;
  gpu->set_profile(&profile);
  for (int step = 0; step < 2; ++step) {
    gpu->add_rows({}, 1, rows);
    gpu->add_rows({}, 1, rows.slice(0, 1));
    gpu->finish();
  }
  ASSERT_EQ(profile.size(), 4);
  for (const OperationTime& time : profile) {
    EXPECT_EQ(time.operation.shape.kind, OperationKind::kAddRows);
    EXPECT_EQ(time.launches, 1);
    EXPECT_GT(time.seconds, 0);
  }
}

}  // namespace
}  // namespace ternd::test
