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

// One layer with random weights and inputs, and the states of two sequences. Its formulas are
// checked against llama.cpp in tests/parity.
class DeltaLayer {
 public:
  DeltaLayer(const cpu::KernelSet& kernels, int threads, int blocks_per_page)
      : device_(kernels, threads),
        pages_(2 * divide_up(kFirstBlock + kLayout.blocks(), blocks_per_page)),
        stride_(blocks_per_page * kStateBlockBytes + 128) {
    std::iota(pages_.rbegin(), pages_.rend(), 0);
    // All ones is NaN, so a state that did not start from zeros would show.
    std::memset(cpu::address(state_.pool), 0xff, stride_ * pages_.size());
  }

  std::span<const PageId> state_of(int sequence) const {
    return std::span(pages_).subspan(sequence * pages_.size() / 2, pages_.size() / 2);
  }

  std::string pool() const { return {cpu::address<char>(state_.pool), stride_ * pages_.size()}; }

  // The batch's rows take the inputs from `first` on.
  std::vector<float> run(const Batch& batch, int first) const {
    const int count = static_cast<int>(batch.tokens.size());
    const Rows output = device_.rows(count, kDeltaWidth);
    device_->begin_step(batch);
    device_->delta_net(inputs(first, count), weights_, state_, output);
    return device_.read(output);
  }

  std::vector<float> run(int first, int count, bool is_tentative = false) const {
    Batch batch = one_run(first, count);
    if (is_tentative) batch.make_tentative();
    return run(batch, first);
  }

  void replay(int first, int count) const {
    const Batch batch = one_run(first, count);
    device_->begin_step(batch);
    device_->delta_net(inputs(first, count), weights_, state_, std::nullopt);
    device_->finish();
  }

 private:
  static constexpr int kFirstBlock = 5;

  Batch one_run(int first, int count) const {
    Batch batch;
    batch.add_run(first, std::vector<Token>(count), {}, 0, state_of(0));
    return batch;
  }

  Rows random_rows(int width, uint32_t seed) const {
    return device_.rows(random_floats(size_t{kDeltaTokens} * width, seed), width);
  }

  // With a copy of what the operation overwrites.
  DeltaNetInput inputs(int first, int count) const {
    return {device_.rows(device_.read(input_.mixed.slice(first, count)), kChannels),
            input_.gates.slice(first, count), input_.alphas.slice(first, count),
            input_.betas.slice(first, count)};
  }

  Device device_;
  std::vector<PageId> pages_;
  int64_t stride_;
  DeltaNetInput input_{random_rows(kChannels, 1), random_rows(kDeltaWidth, 2),
                       random_rows(kLayout.value_heads, 3), random_rows(kLayout.value_heads, 4)};
  DeltaNetWeights weights_{
      .convolution = random_rows(kChannels, 5).buffer,
      .decay_rates = device_.vector(std::vector{-0.01F, -0.03F, -0.1F, -0.3F, -1.0F, -3.0F}),
      .decay_biases = random_rows(1, 6).buffer,
      .norm = {random_rows(2, 7).buffer, 1e-6F}};
  StateLayer state_{device_->allocate(stride_ * std::ssize(pages_)), stride_, kFirstBlock, kLayout};
};

// The output for one sequence, cut into steps of `chunk` tokens.
std::vector<float> run_layer(const cpu::KernelSet& kernels, int threads, int chunk,
                             int blocks_per_page) {
  const DeltaLayer layer(kernels, threads, blocks_per_page);
  std::vector<float> output;
  for (int first = 0; first < kDeltaTokens; first += chunk) {
    const std::vector<float> part = layer.run(first, std::min(chunk, kDeltaTokens - first));
    output.insert(output.end(), part.begin(), part.end());
  }
  return output;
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

TEST(DeltaNet, ATentativeRunGivesTheSameOutputAndLeavesTheState) {
  for (const cpu::KernelSet* kernels : {&fastest_kernels(), &reference_kernels()}) {
    const DeltaLayer layer(*kernels, 2, 3);
    layer.run(0, 5);
    const std::string before = layer.pool();
    const std::vector<float> tentative = layer.run(5, kMaxDraftTokens + 1, true);
    EXPECT_TRUE(layer.pool() == before);
    EXPECT_TRUE(layer.run(5, kMaxDraftTokens + 1) == tentative);
  }
}

TEST(DeltaNet, ReplayingAcceptedRowsGivesTheBitsOfPlainDecoding) {
  const DeltaLayer plain(fastest_kernels(), 1, 3);
  const DeltaLayer speculative(fastest_kernels(), 2, 3);
  int first = 0;
  for (const int accepted : {2, 1, 8, 3, 4}) {
    speculative.run(first, 8, true);
    speculative.replay(first, accepted);
    for (const int end = first + accepted; first < end; ++first) plain.run(first, 1);
    EXPECT_TRUE(speculative.pool() == plain.pool()) << first;
  }
}

TEST(DeltaNet, TentativeAndPlainRunsShareABatch) {
  const DeltaLayer mixed(fastest_kernels(), 2, 3);
  const DeltaLayer alone(fastest_kernels(), 2, 3);
  const std::vector<Token> tokens(4);
  Batch other;
  other.add_run(0, tokens, {}, 0, mixed.state_of(1));
  mixed.run(other, 20);
  alone.run(other, 20);

  Batch both;
  both.add_run(0, tokens, {}, 0, mixed.state_of(0));
  both.add_run(4, tokens, {}, 0, mixed.state_of(1));
  both.make_tentative();
  mixed.run(both, 0);
  alone.run(0, 4);
  EXPECT_TRUE(mixed.pool() == alone.pool());
}

}  // namespace
}  // namespace ternd::test
