// Resizing against Pillow, and the towers against NumPy. tests/tools/make_vision_fixtures.py
// remakes the fixtures.

#include <gtest/gtest.h>

#include <boost/crc.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>

#include "engine/vision/resize.h"
#include "tests/support/loaded_projector.h"

namespace ternd {
namespace {

boost::json::array vision_fixture(const char* name) {
  return boost::json::parse(test::read_file(test::fixture_path(name))).as_array();
}

template <typename Value>
Value field_of(const boost::json::value& entry, const char* name) {
  return boost::json::value_to<Value>(entry.at(name));
}

TEST(Resize, GivesPillowsBytes) {
  using enum ResizeFilter;
  for (const auto& entry : vision_fixture("parity/resizing.json")) {
    const auto from = field_of<std::vector<int>>(entry, "size");
    const auto to = field_of<std::vector<int>>(entry, "resized");
    std::vector<uint32_t> checksums;
    for (const ResizeFilter filter : {kBilinear, kBicubic, kLanczos}) {
      const Bitmap resized = resize(test::pattern_bitmap(from[0], from[1]), to[0], to[1], filter);
      boost::crc_32_type crc;
      crc.process_bytes(resized.rgb.data(), resized.rgb.size());
      checksums.push_back(crc.checksum());
    }
    EXPECT_EQ(checksums, field_of<std::vector<uint32_t>>(entry, "crc32"))
        << from[0] << " x " << from[1];
  }
}

TEST(Tower, AgreesWithNumPy) {
  constexpr size_t kStride = 41;  // as in make_vision_fixtures.py
  for (const auto& entry : vision_fixture("parity/towers.json")) {
    const auto text = [&](const char* name) { return field_of<std::string>(entry, name); };
    SCOPED_TRACE(text("projector") + " " + text("type") + " " + text("variant"));
    const test::ProjectorFile projector(
        test::tiny_projector(text("projector"), text("type"), text("variant")));
    ASSERT_EQ(test::file_crc32(projector.path()), field_of<uint32_t>(entry, "crc32"))
        << "remake the fixture";
    const auto size = field_of<std::vector<int>>(entry, "size");
    const std::vector<float> rows =
        test::LoadedProjector(projector.file, field_of<int>(entry, "tokens"))
            .encode(test::pattern_picture(size[0], size[1]));

    const auto wanted = field_of<std::vector<double>>(entry, "values");
    ASSERT_EQ(divide_up(rows.size(), kStride), wanted.size());
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      errors += std::pow(rows[i * kStride] - wanted[i], 2);
      squares += wanted[i] * wanted[i];
    }
    // The others' products round their inputs, to 16 or to 8 bits.
    const double bound = text("type") == "F32" ? 2e-5 : text("type") == "Q8_0" ? 0.02 : 1e-3;
    EXPECT_LT(std::sqrt(errors / squares), bound);
  }
}

TEST(Tower, TakesTheSwappedNamesOfEarlyFiles) {
  const auto rows = [](const char* variant) {
    const test::ProjectorFile projector(test::tiny_projector("gemma3", "F16", variant));
    return test::LoadedProjector(projector.file).encode(test::pattern_picture(50, 50));
  };
  EXPECT_EQ(rows("swapped-names"), rows("plain"));
}

}  // namespace
}  // namespace ternd
