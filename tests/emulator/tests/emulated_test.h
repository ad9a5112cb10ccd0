#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "kernels/cuda/device.cuh"
#include "tests/emulator/control.h"

namespace ternd::cuda {

// What every kernel of these tests is given.
struct Words {
  const uint32_t* in;
  uint32_t* out;
};

using TestKernel = void (*)(Words);

class EmulatedTest : public testing::Test {
 public:
  EmulatedTest() { cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }

  ~EmulatedTest() override {
    cudaStreamDestroy(stream);
    for (void* allocation : allocations_) cudaFree(allocation);
    emulator::reset();
  }

 protected:
  struct Outcome {
    std::vector<uint32_t> out;
    std::string error;
  };

  uint32_t* upload(const std::vector<uint32_t>& words) {
    void* copy = nullptr;
    EXPECT_EQ(cudaMalloc(&copy, words.size() * sizeof(uint32_t)), cudaSuccess);
    allocations_.push_back(copy);
    cudaMemcpyAsync(copy, words.data(), words.size() * sizeof(uint32_t), cudaMemcpyDefault, stream);
    return static_cast<uint32_t*>(copy);
  }

  cudaError_t start(TestKernel kernel, Words words, dim3 blocks, int threads,
                    size_t shared_bytes = 0) {
    void* arguments[] = {&words};
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization, {1}};
    const cudaLaunchConfig_t config{blocks, threads, shared_bytes,
                                    stream, &early,  starts_early ? 1U : 0U};
    return cudaLaunchKernelExC(&config, ptx::entry_point(kernel), arguments);
  }

  // Mends the device afterwards.
  Outcome download(const uint32_t* from, size_t count) {
    Outcome outcome{std::vector<uint32_t>(count)};
    const cudaError_t status = cudaMemcpyAsync(outcome.out.data(), from, count * sizeof(uint32_t),
                                               cudaMemcpyDefault, stream);
    if (status != cudaSuccess) outcome.error = cudaGetErrorString(status);
    emulator::reset();
    return outcome;
  }

  // One block, with as many words out as in.
  Outcome run(TestKernel kernel, const std::vector<uint32_t>& in, int threads,
              size_t shared_bytes = 0) {
    const Words words{upload(in), upload(std::vector<uint32_t>(in.size()))};
    EXPECT_EQ(start(kernel, words, 1, threads, shared_bytes), cudaSuccess);
    return download(words.out, in.size());
  }

  cudaStream_t stream = nullptr;
  bool starts_early = false;  // of the following launches

 private:
  std::vector<void*> allocations_;
};

}  // namespace ternd::cuda
