#include "engine/commands/selftest/selftest.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "engine/load/loader.h"
#include "tests/support/devices.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"
#include "tests/support/tiny_vocabulary.h"

namespace ternd::selftest {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// Adds an error, which depends on the step, to every log-probability.
class FaultyRunner : public Runner {
 public:
  using Fault = std::function<float(const StepPlan&)>;

  FaultyRunner(std::unique_ptr<Runner> runner, Fault fault)
      : runner_(std::move(runner)), fault_(std::move(fault)) {}

  const RunnerLimits& limits() const override { return runner_->limits(); }

  void submit(const StepPlan& plan) override {
    error_ = fault_(plan);
    runner_->submit(plan);
  }

  std::span<const SampledToken> collect() override {
    const std::span<const SampledToken> results = runner_->collect();
    results_.assign(results.begin(), results.end());
    for (SampledToken& result : results_) result.logprob += error_;
    return results_;
  }

 private:
  std::unique_ptr<Runner> runner_;
  Fault fault_;
  float error_ = 0;
  std::vector<SampledToken> results_;
};

std::vector<std::string> not_passed(const std::vector<Check>& checks) {
  std::vector<std::string> names;
  for (const Check& check : checks) {
    if (check.outcome != Outcome::kPassed) names.push_back(check.name);
  }
  return names;
}

class SelftestTest : public testing::Test {
 protected:
  gguf::File write_model() const {
    test::write_tiny_model({}, folder_ / "model.gguf");
    return gguf::File::open(folder_ / "model.gguf");
  }

  std::unique_ptr<Runner> load() const {
    return load_model(file_, {.devices = test::on_cpu(), .memory = {.cache_tokens = 1024}}).runner;
  }

  std::vector<std::string> failures_with(FaultyRunner::Fault fault) const {
    Selftest test(std::make_unique<FaultyRunner>(load(), std::move(fault)), tokenizer_);
    return not_passed(test.check_consistency());
  }

  KnownAnswer own_answer() const {
    KnownAnswer known{.text = "Hello world, and more", .mean_nll = 0, .nll_tolerance = 0.15};
    known.tokens = tokenizer_.encode(known.text);
    Engine engine(load(), {});
    Generation generation =
        engine.submit({.prompt = known.tokens, .max_tokens = 4, .score_prompt = true});
    GenerationUpdate all;
    while (!all.finish) test::append(all, generation.wait());
    for (const SampledToken& sample : all.tokens) known.continuation.push_back(sample.token);
    for (const SampledToken& sample : all.prompt_scores) *known.mean_nll -= sample.logprob;
    *known.mean_nll /= static_cast<double>(known.tokens.size() - 1);
    return known;
  }

  const test::TemporaryFolder folder_;
  const gguf::File file_ = write_model();
  const Tokenizer tokenizer_{file_.metadata()};
};

TEST_F(SelftestTest, EachConsistencyCheckFindsItsFault) {
  EXPECT_THAT(failures_with([](const StepPlan&) { return 0.0F; }), IsEmpty());
  EXPECT_THAT(failures_with([](const StepPlan&) { return NAN; }), ElementsAre("finite"));
  EXPECT_THAT(failures_with([](const StepPlan& plan) { return plan.segments.size() > 1; }),
              ElementsAre("batched"));
  EXPECT_THAT(
      failures_with([](const StepPlan& plan) { return plan.segments[0].samples.size() > 1; }),
      Contains("chunked"));
  const auto after_a_jump = [end = Position{0}](const StepPlan& plan) mutable {
    const Segment& segment = plan.segments[0];
    const bool jumps = segment.first != 0 && segment.first != end;
    end = segment.first + static_cast<Position>(segment.tokens.size());
    return jumps;
  };
  EXPECT_THAT(failures_with(after_a_jump), Contains("cached"));
}

TEST_F(SelftestTest, EachPartOfAKnownAnswerIsChecked) {
  Selftest test(load(), tokenizer_);
  const KnownAnswer right = own_answer();
  const auto failures_after = [&](const std::function<void(KnownAnswer&)>& change) {
    KnownAnswer known = right;
    change(known);
    return not_passed(test.check_known_answer(known));
  };
  EXPECT_THAT(failures_after([](KnownAnswer& known) { *known.mean_nll += 0.1; }), IsEmpty());
  EXPECT_THAT(failures_after([](KnownAnswer& known) { *known.mean_nll -= 0.2; }),
              ElementsAre("known_likelihood"));
  EXPECT_THAT(failures_after([](KnownAnswer& known) { known.text += "!"; }),
              ElementsAre("known_tokens"));
  EXPECT_THAT(failures_after([](KnownAnswer& known) { known.continuation.back() ^= 1; }),
              ElementsAre("known_continuation"));
  KnownAnswer unpublished = right;
  unpublished.mean_nll.reset();
  EXPECT_EQ(test.check_known_answer(unpublished).back().outcome, Outcome::kSkipped);
}

Tokenizer tokenizer_of_bonsais_size(const std::string& token_11751) {
  gguf::Metadata metadata;
  test::add_tiny_vocabulary(metadata, 512);
  std::vector<std::string> tokens = *metadata.strings("tokenizer.ggml.tokens");
  while (tokens.size() < 248320) tokens.push_back("w" + std::to_string(tokens.size()));
  std::swap(tokens[511], tokens[248046]);
  tokens[11751] = token_11751;
  metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>(tokens.size(), 1));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  return Tokenizer(metadata);
}

gguf::File file_with_decays_of(WeightType type) {
  return gguf::File::from_memory({}, {{"blk.0.ssm_alpha.weight", type, {5120, 48}}}, nullptr);
}

ModelSpec bonsais_shape() {
  return {.architecture = "qwen35",
          .width = 5120,
          .layers = std::vector(64, LayerSpec{.feed_forward = {17408}})};
}

TEST(KnownAnswer, NeedsBonsaisShapeVocabularyAndRotation) {
  ModelSpec config = bonsais_shape();
  const Tokenizer tokenizer = tokenizer_of_bonsais_size("ĠParis");
  const gguf::File file = file_with_decays_of(WeightType::kBF16);
  EXPECT_TRUE(find_known_answer(config, tokenizer, true, file));
  EXPECT_FALSE(find_known_answer(config, tokenizer, false, file));
  EXPECT_FALSE(find_known_answer(config, tokenizer_of_bonsais_size("ĠRome"), true, file));
  config.layers.resize(8);
  EXPECT_FALSE(find_known_answer(config, tokenizer, true, file));
}

TEST(KnownAnswer, TellsBonsai2FromItsRetraining) {
  const Tokenizer tokenizer = tokenizer_of_bonsais_size("ĠParis");
  const auto answer_for = [&](WeightType type) {
    return find_known_answer(bonsais_shape(), tokenizer, true, file_with_decays_of(type));
  };
  const KnownAnswer first = answer_for(WeightType::kBF16).value();
  EXPECT_THAT(first.continuation, ElementsAre(11751, 13, 198, 760));
  EXPECT_EQ(first.mean_nll, 2.95);
  const KnownAnswer retrained = answer_for(WeightType::kF32).value();
  EXPECT_THAT(retrained.continuation, ElementsAre(11751, 13, 248046));
  EXPECT_EQ(retrained.mean_nll, std::nullopt);
  EXPECT_FALSE(answer_for(WeightType::kQ8_0));
}

}  // namespace
}  // namespace ternd::selftest
