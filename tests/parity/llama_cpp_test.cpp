// Log-probabilities of the tiny models against llama.cpp's for their F32 twins.
// tests/tools/make_parity_fixtures.py remakes the fixture.

#include <gtest/gtest.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>

#include "engine/error.h"
#include "engine/model/loader.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd {
namespace {

// Bounds on the mean error, by the coarsest rounding on the way.
constexpr double kQuantizedBound = 0.12;  // of activations to 8 bits, for quantized weights
constexpr double kQ8CacheBound = 0.05;
constexpr double kF16CacheBound = 0.003;

struct Case {
  std::string architecture;
  std::string type;
  std::string variant;
  bool is_long = false;
  uint32_t crc32 = 0;                         // of the model file
  std::vector<int> lengths;                   // of the prompt's prefixes that are scored
  std::vector<std::vector<Token>> tokens;     // the likeliest after each prefix
  std::vector<std::vector<double>> logprobs;  // theirs

  test::TinyModel model() const { return test::tiny_model(architecture, type, variant); }

  double bound(CacheType cache) const {
    for (const WeightType weights : model().types) {
      if (weight_format(weights).is_quantized()) return kQuantizedBound;
    }
    return cache == CacheType::kF16 ? kF16CacheBound : kQ8CacheBound;
  }
};

Case read_case(const boost::json::value& entry) {
  Case result;
  const auto read = [&]<typename Field>(const char* key, Field& field) {
    field = boost::json::value_to<Field>(entry.at(key));
  };
  read("architecture", result.architecture);
  read("type", result.type);
  read("variant", result.variant);
  read("long", result.is_long);
  read("crc32", result.crc32);
  read("lengths", result.lengths);
  read("tokens", result.tokens);
  read("logprobs", result.logprobs);
  return result;
}

const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    const boost::json::value fixture =
        boost::json::parse(test::read_file(test::fixture_path("parity/tiny_models.json")));
    std::vector<Case> result;
    for (const boost::json::value& entry : fixture.as_array()) result.push_back(read_case(entry));
    return result;
  }();
  return all;
}

std::string case_name(const testing::TestParamInfo<Case>& info) {
  const Case& each = info.param;
  std::string name = fmt::format("{}_{}_{}{}", each.architecture, each.type, each.variant,
                                 each.is_long ? "_long" : "");
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

// As in make_parity_fixtures.py.
std::vector<Token> make_prompt(int length) {
  std::vector<Token> prompt;
  for (int64_t i = 0; i < length; ++i) prompt.push_back((i * i * i / 7 + 31 * i + 5) % 512);
  return prompt;
}

double summed_error(const SampledToken& actual, const Case& expected, size_t row) {
  double sum = 0;
  for (size_t i = 0; i < expected.tokens[row].size(); ++i) {
    const auto found = std::find_if(actual.top.begin(), actual.top.end(), [&](TokenLogprob entry) {
      return entry.token == expected.tokens[row][i];
    });
    // A token that is not even among our top ones is at most as likely as the last of them.
    const float logprob = found == actual.top.end() ? actual.top.back().logprob : found->logprob;
    sum += std::abs(logprob - expected.logprobs[row][i]);
  }
  return sum;
}

struct Setting {
  CacheType cache = CacheType::kF16;
  bool reference_kernels = false;
  bool lose_first_page = false;  // once the sequence has left it
};

class TinyModelFile {
 public:
  explicit TinyModelFile(const test::TinyModel& model) { test::write_tiny_model(model, path_); }

  uint32_t crc32() const {
    const std::string content = test::read_file(path_);
    boost::crc_32_type crc;
    crc.process_bytes(content.data(), content.size());
    return crc.checksum();
  }

  // Each scored prefix ends a step, so steps have one token, a few, or many.
  double mean_error(const Case& expected, const Setting& setting) const {
    const std::vector<Token> prompt = make_prompt(expected.lengths.back());
    const std::unique_ptr<Runner> runner = load(static_cast<int>(prompt.size()), setting);
    std::vector<PageId> pages;
    for (PageId page = runner->limits().pages; page > 0; --page) pages.push_back(page - 1);
    const SampleRequest sample{.top_logprobs = kMaxTopLogprobs};

    double error = 0;
    Position first = 0;
    for (size_t row = 0; row < expected.lengths.size();) {
      const int end = std::min(expected.lengths[row], first + runner->limits().step_tokens);
      if (setting.lose_first_page && first >= 2 * kPageTokens) pages[0] = pages[1];
      const StepPlan plan{
          .segments = {{.first = first,
                        .tokens = std::span(prompt).subspan(first, end - first),
                        .pages = std::span(pages).first(divide_up(end, kPageTokens)),
                        .samples = {&sample, 1}}}};
      runner->submit(plan);
      const SampledToken actual = runner->collect().front();
      if (end == expected.lengths[row]) error += summed_error(actual, expected, row++);
      first = end;
    }
    return error / static_cast<double>(expected.lengths.size() * expected.tokens[0].size());
  }

 private:
  std::unique_ptr<Runner> load(int tokens, const Setting& setting) const {
    const MemoryOptions memory{.context = tokens,
                               .key_type = setting.cache,
                               .value_type = setting.cache,
                               .cache_tokens = tokens + 2 * kPageTokens};
    return load_model(
               gguf::File::open(path_),
               {.memory = memory, .threads = 1, .reference_kernels = setting.reference_kernels})
        .runner;
  }

  test::TemporaryFolder folder_;
  std::filesystem::path path_ = folder_ / "model.gguf";
};

class LlamaCppParity : public testing::TestWithParam<Case> {};

void expect_agreement(const TinyModelFile& file, const Case& expected, const Setting& setting) {
  const std::string name = fmt::format("{}_{}", setting.reference_kernels ? "reference" : "fast",
                                       cache_type_name(setting.cache));
  const double error = file.mean_error(expected, setting);
  testing::Test::RecordProperty(name, fmt::format("{:.4f}", error));
  EXPECT_LE(error, expected.bound(setting.cache)) << name;
}

TEST_P(LlamaCppParity, LogprobsAgree) {
  Case expected = GetParam();
  const TinyModelFile file(expected.model());
  ASSERT_EQ(file.crc32(), expected.crc32) << "the model has changed: remake the fixture";
  for (const CacheType cache : kCacheTypes) expect_agreement(file, expected, {cache});
  if (expected.is_long) return;

  // The reference kernels are slow. They get the whole prompt and both caches in the one file of
  // each architecture that has every weight type, and the prompt's start in the rest.
  if (expected.type == "mixed" && expected.variant == "plain") {
    expect_agreement(file, expected, {.cache = CacheType::kQ8_0, .reference_kernels = true});
  } else {
    std::erase_if(expected.lengths, [](int length) { return length > kPageTokens / 2; });
  }
  expect_agreement(file, expected, {.reference_kernels = true});
}

INSTANTIATE_TEST_SUITE_P(TinyModels, LlamaCppParity, testing::ValuesIn(cases()), case_name);

TEST(LlamaCppFixture, CoversEveryWeightTypeAndVariant) {
  for (const std::string_view architecture : {"llama", "qwen2", "qwen3"}) {
    for (const WeightFormat& format : kWeightFormats) {
      EXPECT_TRUE(std::any_of(cases().begin(), cases().end(),
                              [&](const Case& each) {
                                return each.architecture == architecture &&
                                       each.type == format.name;
                              }))
          << architecture << " " << format.name;
    }
  }
  for (const std::string_view variant : test::tiny_model_variants()) {
    EXPECT_TRUE(std::any_of(cases().begin(), cases().end(), [&](const Case& each) {
      return each.variant == variant;
    })) << variant;
  }
}

TEST(LlamaCppFixture, ExposesAnIgnoredRopeSetting) {
  for (const Case& expected : cases()) {
    if (!expected.variant.starts_with("rope-") || expected.is_long) continue;
    const char* without = expected.variant == "rope-yarn-factor" ? "rope-yarn" : "plain";
    const TinyModelFile file(test::tiny_model(expected.architecture, expected.type, without));
    EXPECT_GT(file.mean_error(expected, {}), 2 * kQuantizedBound) << expected.variant;
  }
}

TEST(LlamaCppFixture, ExposesAWrongPage) {
  for (const Case& expected : cases()) {
    if (expected.type != "Q8_0") continue;
    const double error =
        TinyModelFile(expected.model()).mean_error(expected, {.lose_first_page = true});
    EXPECT_GT(error, kQuantizedBound) << expected.architecture;
  }
}

}  // namespace
}  // namespace ternd
