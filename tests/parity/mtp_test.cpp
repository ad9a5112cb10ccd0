// Logits of the tiny models' MTP heads against NumPy's. tests/tools/make_mtp_fixture.py remakes the
// fixture.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>

#include "tests/support/files.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

// As in make_mtp_fixture.py.
constexpr int kMtpDepth = 3;
constexpr int kLogitStride = 128;

// Bounds on the mean error, as a fraction of the mean size of a logit.
constexpr double kMtpFloatBound = 0.002;  // for the f16 cache
constexpr double kMtpQuantizedBound = 0.06;

struct MtpCase {
  explicit MtpCase(const boost::json::value& entry)
      : architecture(entry.at("architecture").as_string()),
        type(entry.at("type").as_string()),
        variant(entry.at("variant").as_string()),
        mistake(entry.at("mistake").as_string()),
        crc32(entry.at("crc32").to_number<uint32_t>()),
        anchors(boost::json::value_to<std::vector<int>>(entry.at("anchors"))),
        logits(boost::json::value_to<std::vector<double>>(entry.at("logits"))) {}

  std::string architecture;
  std::string type;
  std::string variant;
  std::string mistake;
  uint32_t crc32;
  std::vector<int> anchors;
  std::vector<double> logits;  // [anchor][depth][token / kLogitStride]
};

std::vector<MtpCase> mtp_cases(bool are_mistaken) {
  const auto fixture = boost::json::parse(test::read_file(test::fixture_path("parity/mtp.json")));
  std::vector<MtpCase> cases(fixture.as_array().begin(), fixture.as_array().end());
  std::erase_if(cases, [&](const MtpCase& each) { return each.mistake.empty() == are_mistaken; });
  return cases;
}

// The prompt's own tokens stand in for the guesses. The trunk reaches each anchor by a step that
// has guesses, of which some are rejected.
std::vector<double> mtp_logits(const MtpCase& expected, CacheType cache = CacheType::kF16) {
  const test::TinyFile file(expected.architecture, expected.type, expected.variant);
  EXPECT_EQ(test::file_crc32(file.path()), expected.crc32) << "remake the fixture";
  const LoadedModel model = file.load({.kind = DraftKind::kMtp}, cache);
  test::LoneSequence sequence(*model.runner);
  const std::vector<Token> prompt = test::parity_prompt(expected.anchors.back() + kMtpDepth);

  std::vector<double> kept;
  for (const int anchor : expected.anchors) {
    const auto tokens = std::span(prompt).first(anchor).subspan(sequence.length());
    if (tokens.size() > 2) sequence.step(tokens.first(tokens.size() - 2));
    if (!tokens.empty()) sequence.verify(tokens.last(anchor - sequence.length()), 2);
    for (const auto& logits : sequence.draft(std::span(prompt).subspan(anchor, kMtpDepth))) {
      for (size_t token = 0; token < logits.size(); token += kLogitStride)
        kept.push_back(logits[token]);
    }
  }
  return kept;
}

double mtp_error(const std::vector<double>& logits, const MtpCase& expected) {
  EXPECT_EQ(logits.size(), expected.logits.size());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    error += std::abs(logits[i] - expected.logits.at(i));
    size += std::abs(expected.logits.at(i));
  }
  return error / size;
}

TEST(MtpParity, LogitsAgreeWithNumPy) {
  for (const MtpCase& each : mtp_cases(false)) {
    const std::string name = fmt::format("{}_{}_{}", each.architecture, each.type, each.variant);
    const double error = mtp_error(mtp_logits(each), each);
    RecordProperty(name, fmt::format("{:.5f}", error));
    EXPECT_LE(error, each.type == "F32" ? kMtpFloatBound : kMtpQuantizedBound) << name;
  }
}

TEST(MtpParity, LogitsAgreeBesideAQuantizedCache) {
  const MtpCase plain = mtp_cases(false).front();
  for (const CacheType cache : {CacheType::kQ8_0, CacheType::kTurbo4}) {
    EXPECT_LE(mtp_error(mtp_logits(plain, cache), plain), kMtpQuantizedBound);
  }
}

// Each of these entries holds what an implementation would compute that made one mistake.
TEST(MtpParity, TheFixtureExposesWrongOrdersAndAMissingRotation) {
  const std::vector<MtpCase> cases = mtp_cases(true);
  ASSERT_EQ(cases.size(), 6);
  const std::vector<double> logits = mtp_logits(cases.front());
  for (const MtpCase& wrong : cases) {
    ASSERT_EQ(wrong.crc32, cases.front().crc32);
    const double error = mtp_error(logits, wrong);
    RecordProperty(wrong.mistake, fmt::format("{:.5f}", error));
    EXPECT_GT(error, 20 * kMtpFloatBound) << wrong.mistake;
  }
}

}  // namespace
}  // namespace ternd
