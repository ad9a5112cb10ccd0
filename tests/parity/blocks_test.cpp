// Against the gguf Python package; tests/tools/make_parity_fixtures.py remakes the fixture.

#include "kernels/reference/blocks.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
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

TEST(Blocks, EveryTypeDequantizesAsTheGgufPackageDoes) {
  const auto fixture =
      boost::json::parse(test::read_file(test::fixture_path("parity/blocks.json")));
  std::set<WeightType> covered;
  for (const boost::json::value& entry : fixture.as_array()) {
    const WeightFormat* format = find_weight_format(entry.at("type").as_int64());
    ASSERT_NE(format, nullptr);
    const std::vector<std::byte> bytes = from_hex(entry.at("bytes").as_string().c_str());
    std::vector<float> expected;
    for (const boost::json::value& weight : entry.at("weights").as_array()) {
      expected.push_back(static_cast<float>(weight.as_double()));
    }
    ASSERT_EQ(format->row_bytes(std::ssize(expected)), std::ssize(bytes)) << format->name;

    std::vector<float> actual(expected.size());
    reference::dequantize(format->type, bytes.data(), actual);
    EXPECT_EQ(actual, expected) << format->name;
    covered.insert(format->type);
  }
  EXPECT_EQ(covered.size(), std::size(kWeightFormats));
}

}  // namespace
}  // namespace ternd
