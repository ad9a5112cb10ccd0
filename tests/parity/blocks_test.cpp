// Against outside decoders; tests/tools/make_blocks_fixture.py remakes the fixture.

#include "kernels/reference/blocks.h"

#include <gtest/gtest.h>

#include <boost/crc.hpp>
#include <boost/json/parse.hpp>
#include <cmath>
#include <set>
#include <vector>

#include "tests/support/files.h"

namespace ternd {
namespace {

std::vector<std::byte> from_hex(const std::string& digits) {
  std::vector<std::byte> bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(digits.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

std::vector<float> dequantize(WeightType type, const std::vector<std::byte>& bytes) {
  const WeightFormat& format = weight_format(type);
  std::vector<float> weights(bytes.size() / format.block_bytes * format.block_weights);
  reference::dequantize(type, bytes.data(), weights);
  return weights;
}

// As in the fixture's script: arbitrary bytes, but for the given ones in each block.
std::vector<std::byte> noise_blocks(const WeightFormat& format, int blocks,
                                    const boost::json::object& entry) {
  const std::vector<std::byte> factors = from_hex(entry.at("factors").as_string().c_str());
  std::vector<std::byte> bytes(static_cast<size_t>(blocks) * format.block_bytes);
  uint32_t state = 1;
  for (std::byte& byte : bytes) {
    state = state * 1664525 + 1013904223;
    byte = static_cast<std::byte>(state >> 24);
  }
  for (size_t at = entry.at("factors_at").as_int64(); at < bytes.size(); at += format.block_bytes) {
    std::copy(factors.begin(), factors.end(), &bytes[at]);
  }
  return bytes;
}

uint32_t crc32(std::span<const float> weights) {
  boost::crc_32_type crc;
  for (const float weight : weights) {
    const float without_negative_zero = weight + 0.0F;
    crc.process_bytes(&without_negative_zero, sizeof(float));
  }
  return crc.checksum();
}

// The first block shows where a fault is. The checksum is over enough blocks to reach every
// codebook entry and every byte of base-3 digits.
TEST(Blocks, EveryTypeDequantizesAsOutsideDecodersDo) {
  const auto fixture =
      boost::json::parse(test::read_file(test::fixture_path("parity/blocks.json")));
  std::set<WeightType> covered;
  for (const boost::json::value& entry : fixture.as_array()) {
    const WeightFormat* format = find_weight_format(entry.at("type").as_int64());
    ASSERT_NE(format, nullptr);
    const auto blocks = static_cast<int>(entry.at("blocks").as_int64());
    std::vector<float> actual =
        dequantize(format->type, noise_blocks(*format, blocks, entry.as_object()));
    EXPECT_EQ(crc32(actual), entry.at("crc32").as_int64()) << format->name;

    std::vector<float> expected;
    for (const boost::json::value& weight : entry.at("first_weights").as_array()) {
      expected.push_back(static_cast<float>(weight.as_double()));
    }
    actual.resize(expected.size());
    EXPECT_EQ(actual, expected) << format->name;
    covered.insert(format->type);
  }
  EXPECT_EQ(covered.size(), std::size(kWeightFormats));
}

TEST(Blocks, BothPackingsOfAKnownTernaryBlockGiveItsWeights) {
  constexpr float kScale = 0.0220184326171875F;
  std::vector<float> expected;
  for (const char trit : std::string_view("-+0-0--0++0++-00++---++---++00-+"
                                          "00+-++--0-+0+0+----++-+--+00++0+"
                                          "+-0+0+-000--+0--0+00-+00++0++-0-"
                                          "-0--0--0++0++-000000-++-+0-+-++-")) {
    expected.push_back(kScale * static_cast<float>((trit == '+') - (trit == '-')));
  }
  EXPECT_EQ(dequantize(WeightType::kPQ2_0, from_hex("a32518419a520a28a085250a6126802258"
                                                    "9a9249050659589a1204419a5255288628")),
            expected);
  EXPECT_EQ(dequantize(WeightType::kPTQ1_0, from_hex("45ee6a09704e4057b6b3a5f1e32e6c95"
                                                     "96f5769649ad7862b1a2a325")),
            expected);
}

TEST(Blocks, TheFourthTwoBitCodeIsTwiceTheScale) {
  std::vector<std::byte> bytes = from_hex("0038e4");
  bytes.resize(34);
  std::vector<float> weights = dequantize(WeightType::kPQ2_0, bytes);
  weights.resize(4);
  EXPECT_EQ(weights, (std::vector<float>{-0.5F, 0, 0.5F, 1}));
}

TEST(Blocks, AnMxfp4ScaleIsZeroBelowTheRangeOfF16AndNotFiniteAboveIt) {
  std::vector<std::byte> bytes(17, std::byte{0x11});  // each weight is the scale
  for (int power = -128; power < 128; ++power) {
    bytes[0] = static_cast<std::byte>(power + 128);
    ASSERT_EQ(reference::is_finite(WeightType::kMXFP4, bytes), power <= 15) << power;
    if (power > 15) continue;
    EXPECT_EQ(dequantize(WeightType::kMXFP4, bytes)[0], power < -24 ? 0 : std::ldexp(1.0F, power));
  }
}

}  // namespace
}  // namespace ternd
