#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

using cpu::fastest_kernels;
using cpu::reference_kernels;

constexpr StateLayout kLayout{.key_heads = 3, .value_heads = 6};
constexpr int kChannels = kLayout.mixed_heads() * kDeltaHeadSize;
constexpr int kDeltaWidth = kLayout.value_heads * kDeltaHeadSize;
constexpr int kDeltaTokens = 70;

// A layer's output for one sequence, cut into steps of `chunk` tokens. Its formulas are checked
// against llama.cpp in tests/parity.
std::vector<float> run_layer(const cpu::KernelSet& kernels, int threads, int chunk,
                             int blocks_per_page) {
  const Device device(kernels, threads);
  const auto rows = [&](int width, uint32_t seed) {
    return device.rows(random_floats(size_t{kDeltaTokens} * width, seed), width);
  };
  const DeltaNetInput input{rows(kChannels, 1), rows(kDeltaWidth, 2), rows(kLayout.value_heads, 3),
                            rows(kLayout.value_heads, 4)};
  const DeltaNetWeights weights{
      .convolution = rows(kChannels, 5).buffer,
      .decay_rates = device.vector(std::vector{-0.01F, -0.03F, -0.1F, -0.3F, -1.0F, -3.0F}),
      .decay_biases = rows(1, 6).buffer,
      .norm = {rows(2, 7).buffer, 1e-6F}};
  constexpr int kFirstBlock = 5;
  std::vector<PageId> pages(divide_up(kFirstBlock + kLayout.blocks(), blocks_per_page));
  std::iota(pages.rbegin(), pages.rend(), 0);
  const int64_t stride = blocks_per_page * kStateBlockBytes + 128;
  const StateLayer state{device->allocate(stride * std::ssize(pages)), stride, kFirstBlock,
                         kLayout};
  // All ones is NaN, so a state that did not start from zeros would show.
  std::memset(cpu::address(state.pool), 0xff, stride * pages.size());

  const Rows output = device.rows(kDeltaTokens, kDeltaWidth);
  for (int first = 0; first < kDeltaTokens; first += chunk) {
    const int count = std::min(chunk, kDeltaTokens - first);
    Batch batch;
    batch.add_run(first, std::vector<Token>(count), {}, 0, pages);
    device->begin_step(batch);
    device->delta_net({input.mixed.slice(first, count), input.gates.slice(first, count),
                       input.alphas.slice(first, count), input.betas.slice(first, count)},
                      weights, state, output.slice(first, count));
  }
  return device.read(output);
}

TEST(DeltaNet, FastKernelsMatchTheReference) {
  EXPECT_THAT(run_layer(fastest_kernels(), 2, kDeltaTokens, 4),
              testing::Pointwise(testing::FloatNear(1e-5F),
                                 run_layer(reference_kernels(), 2, kDeltaTokens, 4)));
}

TEST(DeltaNet, BitsDependOnNeitherChunkingNorThreadsNorPages) {
  const auto whole = run_layer(fastest_kernels(), 1, kDeltaTokens, 100);
  EXPECT_TRUE(run_layer(fastest_kernels(), 2, 1, 1) == whole);
  EXPECT_TRUE(run_layer(fastest_kernels(), 3, 2, 3) == whole);
  EXPECT_TRUE(run_layer(fastest_kernels(), 2, 33, 7) == whole);
}

}  // namespace
}  // namespace ternd::test
