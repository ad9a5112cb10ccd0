#include <gmock/gmock.h>

#include <thread>

#include "tests/emulator/tests/emulated_test.h"

namespace ternd::cuda {
namespace {

using testing::ElementsAre;

__global__ void accumulate(Words w) { w.out[0] += w.in[0]; }

__global__ void hold_a_kibibyte(Words w) {
  __shared__ uint32_t words[256];
  words[w.in[0]] = 1;
  w.out[0] = words[1];
}

template <int kWarps>
__global__ void __launch_bounds__(kWarps* kWarpLanes, 2) bounded(Words) {}

class Runtime : public EmulatedTest {
 protected:
  Words words{upload({1}), upload({0})};
};

TEST_F(Runtime, PinnedMemoryIsReadLateAndOrdinaryMemoryAtOnce) {
  void* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, sizeof(uint32_t)), cudaSuccess);
  uint32_t ordinary = *static_cast<uint32_t*>(pinned) = 1;
  uint32_t* both = upload({0, 0});
  cudaMemcpyAsync(both, pinned, sizeof(uint32_t), cudaMemcpyDefault, stream);
  cudaMemcpyAsync(both + 1, &ordinary, sizeof(uint32_t), cudaMemcpyDefault, stream);
  ordinary = *static_cast<uint32_t*>(pinned) = 2;
  EXPECT_THAT(download(both, 2).out, ElementsAre(2, 1));
  EXPECT_EQ(cudaFreeHost(pinned), cudaSuccess);
}

TEST_F(Runtime, AGraphRunsOnlyWhenLaunched) {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  start(accumulate, words, 1, 1);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateWithFlags(&executable, graph);
  cudaGraphDestroy(graph);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, stream);
  cudaGraphExecDestroy(executable);
  EXPECT_EQ(emulator::counters().graph_launches, 3);
  EXPECT_EQ(emulator::counters().kernel_launches, 0);
  EXPECT_THAT(download(words.out, 1).out, ElementsAre(3));
}

TEST_F(Runtime, WaitingSpoilsACapture) {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Runtime, LaunchesHaveARealDevicesLimits) {
  EXPECT_EQ(start(accumulate, words, 0, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(start(accumulate, words, {1, 65536}, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(start(accumulate, words, 1, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(start(hold_a_kibibyte, words, 1, 1, 47 << 10), cudaSuccess);
  EXPECT_EQ(start(hold_a_kibibyte, words, 1, 1, 48 << 10), cudaErrorInvalidValue);

  const auto allow = [](int bytes) {
    return cudaFuncSetAttribute(ptx::entry_point(hold_a_kibibyte),
                                cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  constexpr int kRoom = (ptx::kIsAmpere ? 98 : 63) << 10;
  EXPECT_EQ(allow(kRoom + 1), cudaErrorInvalidValue);
  EXPECT_EQ(allow(kRoom), cudaSuccess);
  EXPECT_EQ(start(hold_a_kibibyte, words, 1, 1, kRoom), cudaSuccess);
}

#if defined(__x86_64__) && !defined(__clang__)
TEST_F(Runtime, LaunchBoundsHold) {
  EXPECT_EQ(start(bounded<3>, words, 1, 96), cudaSuccess);
  EXPECT_EQ(start(bounded<3>, words, 1, 97), cudaErrorInvalidValue);
}
#endif

TEST_F(Runtime, MemoryStartsAsOnesAndRunsOut) {
  constexpr size_t kBytes = size_t{5} << 30;
  void* first = nullptr;
  void* second = nullptr;
  ASSERT_EQ(cudaMalloc(&first, kBytes), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&second, kBytes), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  const uint32_t* last = static_cast<uint32_t*>(first) + kBytes / sizeof(uint32_t) - 1;
  EXPECT_THAT(download(last, 1).out, ElementsAre(UINT32_MAX));
  EXPECT_EQ(download(last, 2).error, "invalid argument");
  cudaFree(first);
}

TEST_F(Runtime, AStreamRunsOnlyAsFarAsTheEventThatAnotherWaitsFor) {
  cudaStream_t waiter = nullptr;
  cudaEvent_t event = nullptr;
  cudaStreamCreateWithFlags(&waiter, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  start(accumulate, words, 1, 1);
  cudaEventRecord(event, stream);
  start(accumulate, words, 1, 1);
  std::swap(stream, waiter);
  EXPECT_THAT(download(words.out, 1).out, ElementsAre(UINT32_MAX));
  cudaStreamWaitEvent(stream, event);
  EXPECT_THAT(download(words.out, 1).out, ElementsAre(1));
  cudaEventDestroy(event);
  cudaStreamDestroy(waiter);
}

// The fixture's stream and words are the first card's, and the second card is current.
class TwoCards : public Runtime {
 public:
  TwoCards() {
    emulator::settings().more_cards = {{.memory_bytes = 1 << 20}};
    cudaSetDevice(1);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  }
  ~TwoCards() override { cudaStreamDestroy(other); }

 protected:
  cudaStream_t other = nullptr;
};

TEST_F(TwoCards, TheCurrentCardBelongsToTheThread) {
  const auto total_bytes = [] {
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    return total;
  };
  EXPECT_EQ(total_bytes(), 1U << 20);
  std::thread([&] { EXPECT_EQ(total_bytes(), size_t{8} << 30); }).join();
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
}

TEST_F(TwoCards, AnotherCardsStreamGraphOrMemoryIsRefused) {
  constexpr cudaError_t kRefused = cudaErrorInvalidResourceHandle;
  EXPECT_EQ(start(accumulate, words, 1, 1), kRefused);
  EXPECT_EQ(cudaStreamSynchronize(stream), kRefused);
  EXPECT_EQ(cudaMemcpyAsync(words.out, words.in, 4, cudaMemcpyDefault, other), kRefused);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(other, cudaStreamCaptureModeThreadLocal);
  cudaStreamEndCapture(other, &graph);
  ASSERT_EQ(cudaGraphInstantiateWithFlags(&executable, graph), cudaSuccess);
  cudaSetDevice(0);
  EXPECT_EQ(cudaGraphLaunch(executable, stream), kRefused);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

TEST_F(TwoCards, AKernelFaultsOnAnotherCardsMemory) {
  const auto run_on_the_second = [&] {
    stream = other;
    start(accumulate, words, 1, 1);
    if (cudaStreamSynchronize(stream) != cudaSuccess) std::abort();
  };
  EXPECT_DEATH(run_on_the_second(), "");
}

TEST_F(Runtime, AnInjectedFaultLasts) {
  emulator::settings().failing_synchronization = 2;
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
  cudaGetLastError();
  EXPECT_EQ(start(accumulate, words, 1, 1), cudaErrorLaunchFailure);
}

}  // namespace
}  // namespace ternd::cuda
