// Log-probabilities of the tiny models against llama.cpp's for their unrotated F32 twins.
// tests/tools/make_parity_fixtures.py remakes the fixture.

#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>
#include <functional>

#include "engine/base/error.h"
#include "engine/load/loader.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"
#include "tests/support/lone_sequence.h"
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

  bool has_variant(std::string_view name) const {
    return fmt::format("+{}+", variant).find(fmt::format("+{}+", name)) != std::string::npos;
  }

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

boost::json::array read_fixture(std::string_view name) {
  return boost::json::parse(test::read_file(test::fixture_path("parity") / name)).as_array();
}

const std::vector<Case>& cases() {
  static const std::vector<Case> all = [] {
    std::vector<Case> result;
    for (const char* name : {"tiny_models.json", "windowed_models.json"}) {
      for (const boost::json::value& entry : read_fixture(name)) result.push_back(read_case(entry));
    }
    return result;
  }();
  return all;
}

std::string case_name(const testing::TestParamInfo<Case>& info) {
  const Case& each = info.param;
  std::string name = fmt::format("{}_{}_{}{}", each.architecture, each.type, each.variant,
                                 each.is_long ? "_long" : "");
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '-' || c == '+'; }, '_');
  return name;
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

  uint32_t crc32() const { return test::file_crc32(path_); }

  // Each scored prefix ends a step, so steps have one token, a few, or many.
  double mean_error(const Case& expected, const Setting& setting) const {
    const std::vector<Token> prompt = test::parity_prompt(expected.lengths.back());
    const std::unique_ptr<Runner> runner = load(static_cast<int>(prompt.size()), setting);
    std::vector<PageId> pages;
    for (PageId page = runner->limits().pages; page > 0; --page) pages.push_back(page - 1);
    const LonePages own(runner->limits(), static_cast<int>(prompt.size()), pages);
    const SampleRequest sample{.top_logprobs = kMaxTopLogprobs};

    double error = 0;
    Position first = 0;
    for (size_t row = 0; row < expected.lengths.size();) {
      const int end = std::min(expected.lengths[row], first + runner->limits().step_tokens);
      if (setting.lose_first_page && first >= 2 * kPageTokens) pages[0] = pages[1];
      StepPlan plan{
          .segments = {own.segment(first, std::span(prompt).subspan(first, end - first))}};
      plan.segments[0].pages = pages;
      plan.segments[0].samples = {&sample, 1};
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
    return load_model(gguf::File::open(path_),
                      {.devices = test::on_cpu({1, setting.reference_kernels ? "scalar" : ""}),
                       .memory = memory})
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
  for (const CacheType cache : {CacheType::kF16, CacheType::kQ8_0})
    expect_agreement(file, expected, {cache});
  if (expected.is_long) return;

  // The reference kernels are slow. They get the whole prompt and both caches in each dense
  // architecture's mixed file, and the prompt's start in the rest. In the larger architectures, the
  // mixes stand for the files of one quantized type.
  const test::TinyModel model = expected.model();
  const bool is_large = model.is_hybrid() || model.has_experts() || model.is_gemma();
  if (is_large && model.types.size() == 1 && weight_format(model.types[0]).is_quantized()) return;
  if (!is_large && expected.type == "mixed" && expected.variant == "plain") {
    expect_agreement(file, expected, {.cache = CacheType::kQ8_0, .reference_kernels = true});
  } else {
    std::erase_if(expected.lengths, [](int length) { return length > kPageTokens / 2; });
  }
  expect_agreement(file, expected, {.reference_kernels = true});
}

INSTANTIATE_TEST_SUITE_P(TinyModels, LlamaCppParity, testing::ValuesIn(cases()), case_name);

bool has_case(const std::function<bool(const Case&)>& matches) {
  return std::any_of(cases().begin(), cases().end(), matches);
}

TEST(LlamaCppFixture, CoversEveryWeightTypeInEveryArchitecture) {
  for (const char* architecture : {"llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"}) {
    for (const WeightFormat& format : kWeightFormats) {
      EXPECT_TRUE(has_case([&](const Case& each) {
        const std::vector<WeightType> types = each.model().types;
        return each.architecture == architecture &&
               std::count(types.begin(), types.end(), format.type) > 0;
      })) << architecture
          << " " << format.name;
    }
  }
}

TEST(LlamaCppFixture, CoversEveryVariant) {
  for (const auto& variants : {test::tiny_model_variants(), test::tiny_gemma_variants()}) {
    for (const std::string_view variant : variants) {
      EXPECT_TRUE(has_case([&](const Case& each) { return each.has_variant(variant); })) << variant;
    }
  }
}

// Each of these twins computes what an implementation would that made one mistake.
TEST(LlamaCppFixture, ExposesAWrongOrderOfHeadsOrSigns) {
  const boost::json::array wrong_twins = read_fixture("wrong_twins.json");
  ASSERT_EQ(wrong_twins.size(), 3);
  for (const boost::json::value& entry : wrong_twins) {
    const std::string mistake(entry.at("mistake").as_string());
    const Case wrong = read_case(entry);
    const TinyModelFile file(wrong.model());
    ASSERT_EQ(file.crc32(), wrong.crc32) << "the model has changed: remake the fixture";
    const double error = file.mean_error(wrong, {});
    RecordProperty(mistake, fmt::format("{:.4f}", error));
    EXPECT_GT(error, 5 * kQuantizedBound) << mistake;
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

TEST(LlamaCppFixture, ExposesAWindowThatIsOneTokenTooLong) {
  for (const Case& expected : cases()) {
    test::TinyModel model = expected.model();
    if (model.window++ == 0 || expected.type != "F32" || expected.variant != "plain") continue;
    EXPECT_GT(TinyModelFile(model).mean_error(expected, {}), 2 * kF16CacheBound)
        << expected.architecture;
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
