// Where drafts come from: earlier replies, the constraint, and the better of two drafters.

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "tests/simulation/model_pairs.h"

namespace ternd::test {
namespace {

// In this vocabulary, a text does not repeat two tokens by chance.
SimulationOptions with_lookup_alone() {
  SimulationOptions options{.limits = kVerifyingLimits,
                            .machine = kModelPairs[2].target,
                            .speculation = {.lookup = true}};
  options.limits.vocabulary = 1 << 16;
  return options;
}

GenerationStats stats_of(Simulation& simulation, const GenerationRequest& request) {
  const Client& client = simulation.add(request);
  finish_and_check(simulation);
  return client.received.stats;
}

GenerationRequest in_scope(const char* scope, const char* tenant) {
  GenerationRequest request = request_of(1, 300);
  request.cache_scope = scope;
  request.owner.tenant = tenant;
  return request;
}

TEST(EarlierReplies, SpeedUpOneThatRepeatsThem) {
  Simulation simulation(with_lookup_alone());
  const GenerationStats first = stats_of(simulation, in_scope("a", "a"));
  const GenerationStats again = stats_of(simulation, in_scope("a", "a"));
  EXPECT_EQ(first.accepted_tokens, 0);
  EXPECT_GT(first.decode_seconds / again.decode_seconds, 5);
}

// Each of these requests has the very same reply, so any draft from the first would be right.
TEST(EarlierReplies, GiveNoDraftToAnotherScope) {
  SimulationOptions options = with_lookup_alone();
  options.speculation.min_tokens = options.speculation.max_tokens = 8;
  Simulation simulation(options);
  stats_of(simulation, in_scope("a", "a"));
  EXPECT_EQ(stats_of(simulation, in_scope("b", "b")).accepted_tokens, 0);
  EXPECT_EQ(stats_of(simulation, in_scope("a with a salt", "a")).accepted_tokens, 0);

  // A stranger gets none in a step in which the scope's own request does.
  const Client& stranger = simulation.add(in_scope("c", "c"));
  EXPECT_GT(stats_of(simulation, in_scope("a", "a")).accepted_tokens, 250);
  EXPECT_EQ(stranger.received.stats.accepted_tokens, 0);
}

TEST(EarlierReplies, AreNotUsedWithoutTheCacheOrWithoutRoom) {
  GenerationRequest uncached = in_scope("a", "a");
  uncached.reuse_cache = false;
  Simulation simulation(with_lookup_alone());
  stats_of(simulation, in_scope("a", "a"));
  EXPECT_EQ(stats_of(simulation, uncached).accepted_tokens, 0);

  SimulationOptions options = with_lookup_alone();
  options.speculation.history_bytes = 0;
  Simulation forgetful(options);
  stats_of(forgetful, in_scope("a", "a"));
  EXPECT_EQ(stats_of(forgetful, in_scope("a", "a")).accepted_tokens, 0);
}

// A stop string or the end of a call cancels a request, whose reply is none the worse for that.
TEST(EarlierReplies, IncludeThoseThatWereCutOff) {
  Simulation simulation(with_lookup_alone());
  Client& first = simulation.add(in_scope("a", "a"));
  first.cancels_at = 1;
  simulation.run();
  ASSERT_LT(first.received.tokens.size(), 200);
  EXPECT_GT(stats_of(simulation, in_scope("a", "a")).accepted_tokens, 50);
}

// Of every eight tokens, it leaves the first two free, and dictates the others, which never repeat.
class FormConstraint final : public Constraint {
 public:
  std::unique_ptr<ConstraintCursor> start() const override { return std::make_unique<Cursor>(); }

 private:
  class Cursor final : public ConstraintCursor {
   public:
    std::span<const uint64_t> allowed() override {
      if (is_free(length_)) return {};
      mask_.assign(length_ / 64 + 1, 0);
      mask_.back() = uint64_t{1} << length_ % 64;
      return mask_;
    }
    bool advance(Token token) override {
      if (!is_free(length_) && token != length_) return false;
      ++length_;
      return true;
    }
    void rewind(int tokens) override { length_ -= tokens; }
    std::vector<DictatedToken> dictated() override {
      std::vector<DictatedToken> tokens;
      for (Token next = length_; !is_free(next); ++next) tokens.push_back({next});
      return tokens;
    }

   private:
    static bool is_free(int place) { return place % 8 < 2; }

    int length_ = 0;
    std::vector<uint64_t> mask_;
  };
};

TEST(DictatedDrafts, TakeOneStepForEachRunOfDictatedTokens) {
  SimulationOptions options = with_lookup_alone();
  options.limits.vocabulary = 4096;
  Simulation simulation(options);
  GenerationRequest request = request_of(1, 400);
  request.constraint = std::make_shared<FormConstraint>();
  EXPECT_GT(stats_of(simulation, request).accepted_tokens, 270);  // of the 300 that are dictated
}

TEST(ScoredTokens, ComeFromTheSequencesOwnTextAlone) {
  SimulationOptions options = with_lookup_alone();
  options.speculation = {.min_tokens = 2, .max_tokens = 2};
  options.model.drafter = DrafterLimits{.lanes = 2};
  Simulation simulation(options);
  std::set<Token> scored[2];
  simulation.runner().drafter()->before_pass = [&](const DraftPlan& plan) {
    for (const DraftSegment& segment : plan.segments) {
      scored[segment.rows.samples.front().seed].insert(segment.scored.others.begin(),
                                                       segment.scored.others.end());
    }
  };
  for (const uint32_t seed : {0, 1}) {
    GenerationRequest request = request_of(300, 6, seed);
    request.prompt.front() = static_cast<Token>(60'000 + seed);
    request.sampling.seed = seed;
    simulation.add(request);
  }
  simulation.run();
  for (const int seed : {0, 1}) {
    EXPECT_TRUE(scored[seed].contains(60'000 + seed));
    EXPECT_FALSE(scored[seed].contains(60'001 - seed));
  }
}

class TwoDrafters : public testing::Test {
 protected:
  static constexpr DrafterLimits kSingleTokens{.lanes = 8};

  static SimulationOptions with(const DrafterLimits& drafter) {
    return {.limits = kVerifyingLimits,
            .machine = kModelPairs[2].target,
            .model = {.drafter = drafter},
            .drafter_machine = kModelPairs[2].drafter};
  }

  // The speed of the pair on a new request, over that of its better drafter alone.
  double share_of_the_best(double block_accuracy, double token_accuracy) {
    const GenerationRequest request = request_of(40, 1500, ++requests_);
    Simulation best(
        with(block_accuracy > token_accuracy ? DrafterLimits{{}, 8, 7} : kSingleTokens));
    best.runner().drafter()->accuracy = std::max(block_accuracy, token_accuracy);
    pair_.runner().drafter()->accuracy = block_accuracy;
    pair_.runner().drafter()->rival_accuracy = token_accuracy;
    return stats_of(best, request).decode_seconds / stats_of(pair_, request).decode_seconds;
  }

 private:
  Simulation pair_{with({.lanes = 8, .block_tokens = 7, .rival = &kSingleTokens})};
  uint32_t requests_ = 0;
};

TEST_F(TwoDrafters, TheOneThatGainsMoreIsUsed) { EXPECT_GT(share_of_the_best(0.85, 0.4), 0.93); }

TEST_F(TwoDrafters, SoIsTheRival) { EXPECT_GT(share_of_the_best(0.2, 0.85), 0.93); }

TEST_F(TwoDrafters, OneThatHasLostGetsAnotherChance) {
  share_of_the_best(0.1, 0.5);
  for (int request = 0; request < 2; ++request) share_of_the_best(0.9, 0.5);
  EXPECT_GT(share_of_the_best(0.9, 0.5), 0.9);
}

}  // namespace
}  // namespace ternd::test
