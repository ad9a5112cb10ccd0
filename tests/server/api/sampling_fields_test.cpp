#include "server/api/sampling_fields.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>

#include "engine/base/json.h"
#include "engine/sequence/sampling_state.h"
#include "kernels/cpu/sampler.h"
#include "kernels/reference/sampler.h"
#include "server/base/api_error.h"
#include "server/models/sampling_defaults.h"
#include "tests/support/files.h"
#include "tests/support/tiny_vocabulary.h"

namespace ternd::api {
namespace {

class SamplingFields : public testing::Test {
 protected:
  static gguf::Metadata vocabulary() {
    gguf::Metadata metadata;
    test::add_tiny_vocabulary(metadata, 512);
    return metadata;
  }

  SamplingParams parse(const boost::json::value& body) const {
    return parse_sampling(Field(body), given);
  }
  SamplingParams parse_text(std::string_view body) const { return parse(boost::json::parse(body)); }

  // The field that is blamed, if the body is refused.
  std::string refused_field(std::string_view body) const {
    try {
      parse_text(body);
    } catch (const ApiError& error) {
      return error.param();
    }
    return {};
  }

  Tokenizer tokenizer{vocabulary()};
  RequestDefaults given{.sampling = sampling_defaults({}, {}, tokenizer),
                        .vocabulary = tokenizer.size(),
                        .tokenizer = &tokenizer};
};

void expect_probabilities(const SampledToken& got, const boost::json::array& wanted) {
  ASSERT_EQ(got.top_count, std::ssize(wanted));
  for (int i = 0; i < got.top_count; ++i) {
    EXPECT_EQ(got.top[i].token, wanted[i].at(0).to_number<Token>());
    EXPECT_NEAR(got.top[i].logprob, std::log(wanted[i].at(1).to_number<double>()), 1e-3);
  }
}

// tests/tools/make_sampler_fixture.py asked llama-server for its probabilities after sampling.
TEST_F(SamplingFields, LeaveTheDistributionThatLlamaServerDrawsFrom) {
  const auto rows = boost::json::parse(test::read_file(test::fixture_path("parity/samplers.json")));
  int cases = 0;
  for (const boost::json::value& row : rows.as_array()) {
    const auto prompt = boost::json::value_to<std::vector<Token>>(row.at("prompt"));
    const auto logits = boost::json::value_to<std::vector<float>>(row.at("logits"));
    for (const boost::json::value& one : row.at("cases").as_array()) {
      SCOPED_TRACE(tokenizer.decode(prompt) + json_text(one.at("fields")));
      boost::json::object body = row.at("shared").as_object();
      for (const auto& field : one.at("fields").as_object()) body[field.key()] = field.value();
      SamplingParams params = parse(body);
      params.reports_after_sampling = true;
      const SamplingState state(params, prompt, 1);
      SampleRequest request = state.request();
      request.top_logprobs = kMaxTopLogprobs;
      expect_probabilities(reference::sample(logits, request), one.at("top").as_array());
      expect_probabilities(cpu::Sampler().sample(logits, request), one.at("top").as_array());
      ++cases;
    }
  }
  EXPECT_GT(cases, 60);
}

TEST_F(SamplingFields, AValueOutOfRangeMattersOnlyWhileItsSamplerIsOn) {
  EXPECT_EQ(refused_field(R"({"dry_multiplier": 0, "dry_base": 0, "dry_sequence_breakers": "x",
      "xtc_threshold": 7, "dynatemp_range": -1, "dynatemp_exponent": -1, "top_n_sigma": -5,
      "typical_p": 2})"),
            "");
  EXPECT_EQ(refused_field(R"({"dry_multiplier": 1, "dry_base": 0})"), "dry_base");
  EXPECT_EQ(refused_field(R"({"xtc_probability": 1, "xtc_threshold": 7})"), "xtc_threshold");
  EXPECT_EQ(refused_field(R"({"typical_p": -1})"), "typical_p");
  for (const std::string& list : {'"' + std::string(41, 'a') + '"', std::string("1")}) {
    EXPECT_THAT(refused_field(R"({"dry_multiplier": 1, "dry_sequence_breakers": [)" + list + "]}"),
                testing::StartsWith("dry_sequence_breakers"));
  }
}

TEST_F(SamplingFields, ASamplerThatIsOnCannotBeMoved) {
  const std::string list = R"({"samplers": ["top_k", "temperature", "dry", "xtc"])";
  EXPECT_EQ(refused_field(list + "}"), "");
  EXPECT_EQ(refused_field(list + R"(, "dry_multiplier": 1})"), "samplers");
  EXPECT_EQ(refused_field(list + R"(, "xtc_probability": 1})"), "samplers");
}

TEST_F(SamplingFields, TheSettingsGiveWhatARequestLeavesOut) {
  given.reply = {.seed = 7, .samplers = "kt"};
  EXPECT_EQ(parse_text("{}").seed, 7);
  EXPECT_EQ(parse_text(R"({"seed": 8})").seed, 8);
  EXPECT_NE(parse_text(R"({"seed": -1})").seed, 7);
  EXPECT_EQ(parse_text("{}").top_p, 1);
  EXPECT_EQ(parse_text(R"({"samplers": "p"})").top_p, 0.95F);
}

TEST_F(SamplingFields, ABiasMayNameAText) {
  EXPECT_THAT(
      parse_text(R"({"logit_bias": [["12", -1], [7, 2]]})").logit_bias,
      testing::ElementsAre(testing::Pair(7, 2), testing::Pair('1', -1), testing::Pair('2', -1)));
}

}  // namespace
}  // namespace ternd::api
