#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "tests/emulator/tests/emulated_test.h"

namespace ternd::cuda {
namespace {

// Where a lane's values are in a matrix, as CUTLASS's traits give it: a shape and strides over
// (lane, value), the first of each varying fastest. The emulator is written from the PTX ISA.
struct CuteLayout {
  std::vector<int> shape;
  std::vector<int> strides;

  int operator()(int lane, int value) const {
    int index = lane + kWarpLanes * value;
    int offset = 0;
    for (size_t i = 0; i < shape.size(); index /= shape[i++])
      offset += index % shape[i] * strides[i];
    return offset;
  }
};

// A lane has four words of A, two of B and four of C.
constexpr int kLaneWords = 10;
constexpr int kFirstOfB = 4;
constexpr int kFirstOfC = 6;

template <typename Sum, int kDepth>
__global__ void multiply_fragments(Words w) {
  const uint32_t* own = w.in + kLaneWords * lane_index();
  const uint32_t a[] = {own[0], own[1], own[2], own[3]};
  Sum c[4];
  for (int r = 0; r < 4; ++r) c[r] = static_cast<Sum>(static_cast<int32_t>(own[kFirstOfC + r]));
  if constexpr (std::is_same_v<Sum, float>) {
    mma_halves(c, a, own[4], own[5]);
  } else if constexpr (kDepth == 32) {
    mma_bytes(c, a, own[4], own[5]);
  } else {
    mma_bytes(c, a[0], a[1], own[4]);
  }
  for (int r = 0; r < 4; ++r) w.out[4 * lane_index() + r] = static_cast<int32_t>(c[r]);
}

template <bool kTransposed>
__global__ void load_four_matrices(Words w) {
  __shared__ uint4 rows[kWarpLanes];
  // Rows need not lie in the order of their lanes.
  uint4* row = &rows[lane_index() * 5 % kWarpLanes];
  *row = reinterpret_cast<const uint4*>(w.in)[lane_index()];
  __syncwarp();
  uint32_t m[4];
  load_matrices<kTransposed>(m, row);
  for (int r = 0; r < 4; ++r) w.out[4 * lane_index() + r] = m[r];
}

__global__ void exchange(Words w) {
  const uint32_t lane = lane_index();
  const uint32_t results[] = {
      __shfl_sync(kAllLanes, lane, 3, 8),
      static_cast<uint32_t>(__shfl_xor_sync(kAllLanes, uint64_t{lane} << 32, 5) >> 32),
      __shfl_up_sync(kAllLanes, lane, 2, 16),
      __shfl_down_sync(kAllLanes, lane, 2, 16),
      __ballot_sync(lane < 16 ? 0xffff : 0xffff0000, lane % 2 == 1),
      static_cast<uint32_t>(__syncthreads_count(lane < 7)),
  };
  for (int i = 0; i < 6; ++i) w.out[6 * lane + i] = results[i];
}

class Instructions : public EmulatedTest {
 protected:
  // The offsets are m + 16k in A, n + 8k in B and m + 16n in C.
  void expect_product(TestKernel kernel, int depth, int bits, const CuteLayout& in_a,
                      const CuteLayout& in_b) {
    const CuteLayout in_c{{4, 8, 2, 2}, {32, 1, 16, 8}};
    const std::vector<int> a = random_bytes(16 * depth);
    const std::vector<int> b = random_bytes(8 * depth);
    const std::vector<int> c = random_bytes(16 * 8);
    std::vector<uint32_t> in(kWarpLanes * kLaneWords);
    std::vector<uint32_t> expected(in.size());
    for (int lane = 0; lane < kWarpLanes; ++lane) {
      const auto put = [&](int first_word, int value, int number) {
        const uint32_t code = bits == 8 ? number & 0xff : float_to_half(static_cast<float>(number));
        in[kLaneWords * lane + first_word + value * bits / 32] |= code << value * bits % 32;
      };
      for (int v = 0; v < depth / 2; ++v) put(0, v, a[in_a(lane, v)]);
      for (int v = 0; v < depth / 4; ++v) put(kFirstOfB, v, b[in_b(lane, v)]);
      for (int v = 0; v < 4; ++v) {
        const int place = in_c(lane, v);
        int sum = c[place];
        in[kLaneWords * lane + kFirstOfC + v] = sum;
        for (int k = 0; k < depth; ++k) sum += a[place % 16 + 16 * k] * b[place / 16 + 8 * k];
        expected[4 * lane + v] = sum;
      }
    }
    EXPECT_EQ(run(kernel, in, kWarpLanes).out, expected);
  }

  // Offsets count 16-bit values, of which lane l supplies those from 8l.
  void expect_load(TestKernel kernel, const CuteLayout& layout) {
    std::vector<uint32_t> in;
    std::vector<uint32_t> expected;
    for (uint32_t word = 0; word < 4 * kWarpLanes; ++word) {
      in.push_back(2 * word | (2 * word + 1) << 16);
      expected.push_back(layout(word / 4, word % 4 * 2) | layout(word / 4, word % 4 * 2 + 1) << 16);
    }
    EXPECT_EQ(run(kernel, in, kWarpLanes).out, expected);
  }

 private:
  std::vector<int> random_bytes(int count) {
    std::vector<int> values(count);
    for (int& value : values) value = static_cast<int>(random_() % 256) - 128;
    return values;
  }

  std::minstd_rand random_;
};

TEST_F(Instructions, ProductsOf32BytesHaveCutlasssLayout) {
  expect_product(multiply_fragments<int32_t, 32>, 32, 8, {{4, 8, 4, 2, 2}, {64, 1, 16, 8, 256}},
                 {{4, 8, 4, 2}, {32, 1, 8, 128}});
}

TEST_F(Instructions, ProductsOf16BytesHaveCutlasssLayout) {
  expect_product(multiply_fragments<int32_t, 16>, 16, 8, {{4, 8, 4, 2}, {64, 1, 16, 8}},
                 {{4, 8, 4}, {32, 1, 8}});
}

TEST_F(Instructions, ProductsOfHalvesHaveCutlasssLayout) {
  expect_product(multiply_fragments<float, 16>, 16, 16, {{4, 8, 2, 2, 2}, {32, 1, 16, 8, 128}},
                 {{4, 8, 2, 2}, {16, 1, 8, 64}});
}

TEST_F(Instructions, MatrixLoadsHaveCutlasssLayouts) {
  expect_load(load_four_matrices<false>, {{32, 2, 4}, {2, 1, 64}});
  expect_load(load_four_matrices<true>, {{4, 8, 2, 4}, {16, 1, 8, 64}});
}

TEST_F(Instructions, ShufflesAndVotesKeepToTheirLanes) {
  const std::vector<uint32_t> out =
      run(exchange, std::vector<uint32_t>(6 * kWarpLanes), kWarpLanes).out;
  const auto of_lane = [&](int lane) { return std::vector(&out[6 * lane], &out[6 * lane + 6]); };
  EXPECT_THAT(of_lane(14), testing::ElementsAre(11, 11, 12, 14, 0xaaaa, 7));
  EXPECT_THAT(of_lane(17), testing::ElementsAre(19, 20, 17, 19, 0xaaaa0000, 7));
}

TEST_F(Instructions, BytesArePermutedAndMultiplied) {
  EXPECT_EQ(permute_bytes(0x33221100, 0x77669944, 0x0572), 0x00997722U);
  EXPECT_EQ(permute_bytes(0x33221100, 0x77669944, 0xffff5d9d), 0x99ff00ffU);
  EXPECT_EQ(dp4a(0x80ff0201, 0x8003fe05, 10), 10 + 5 - 4 - 3 + 128 * 128);
  EXPECT_EQ(dp4a<true>(0x80ff0201, 0x8003fe05, 10), 10 + 5 - 4 + 765 - 128 * 128);
}

// 3 * 683 = 2049 lies halfway between two halves, and a float cannot hold 2049 + 2^-24.
TEST_F(Instructions, AFusedProductOfHalvesRoundsOnce) {
  EXPECT_EQ(fma_halves(pack_halves(3, 3), pack_halves(683, 683), pack_halves(0x1p-24F, 0)),
            pack_halves(2050, 2048));
}

}  // namespace
}  // namespace ternd::cuda
