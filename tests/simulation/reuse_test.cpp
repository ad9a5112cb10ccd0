#include <gtest/gtest.h>

#include "tests/simulation/simulation.h"

namespace ternd::test {
namespace {

std::vector<Token> joined(std::vector<Token> tokens, const std::vector<Token>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

std::vector<Token> with_reply(const Client& client) {
  std::vector<Token> tokens = client.request.prompt;
  for (const SampledToken& reply : client.received.tokens) tokens.push_back(reply.token);
  return tokens;
}

// Runs with attention only, and with checkpointed state.
class ReuseTest : public testing::TestWithParam<int> {
 protected:
  static SimulationOptions options(int pages, int slots = 8) {
    return {.limits = {.pages = pages,
                       .state_pages = GetParam(),
                       .context = 1280,
                       .step_tokens = 512,
                       .vocabulary = 100},
            .slots = slots};
  }

  const Client& serve(GenerationRequest request) {
    const Client& client = roomy.add(std::move(request));
    finish_and_check(roomy);
    return client;
  }

  int cached_tokens(GenerationRequest request) {
    return serve(std::move(request)).received.stats.cached_tokens;
  }

  Simulation roomy{options(200)};
  const std::vector<Token> system = random_tokens(400, 1);
};

TEST_P(ReuseTest, TheLastTokenIsAlwaysComputed) {
  const GenerationRequest request{.prompt = random_tokens(256, 1), .max_tokens = 3};
  EXPECT_EQ(cached_tokens(request), 0);
  EXPECT_EQ(cached_tokens(request), 192);
}

TEST_P(ReuseTest, ScopesScoringAndOptingOutTakeNoHit) {
  serve({.prompt = system});
  EXPECT_EQ(cached_tokens({.prompt = system, .cache_scope = "other"}), 0);
  EXPECT_EQ(cached_tokens({.prompt = system, .score_prompt = true}), 0);
  EXPECT_EQ(cached_tokens({.prompt = system, .reuse_cache = false}), 0);
  EXPECT_EQ(cached_tokens({.prompt = system}), 384);
  // Six pages and a snapshot for each scope: what was computed twice is kept once.
  EXPECT_EQ(roomy.scheduler().stats().pages_cached, 2 * (6 + GetParam()));
}

TEST_P(ReuseTest, ATurnResumesAfterTheReplyOrAfterThePrompt) {
  const Client& first = serve({.prompt = system, .max_tokens = 200});
  EXPECT_EQ(cached_tokens({.prompt = joined(with_reply(first), random_tokens(10, 2))}), 576);
  EXPECT_EQ(cached_tokens({.prompt = joined(system, random_tokens(200, 3))}), 384);
}

TEST_P(ReuseTest, AResumePointIsKept) {
  serve({.prompt = joined(system, random_tokens(300, 2)), .resume_points = {400}});
  EXPECT_EQ(cached_tokens({.prompt = joined(system, random_tokens(300, 3))}), 384);
}

TEST_P(ReuseTest, APlaceWherePromptsPartedIsKept) {
  serve({.prompt = joined(system, random_tokens(300, 2)), .resume_points = {130}});
  EXPECT_EQ(cached_tokens({.prompt = joined(system, random_tokens(300, 3))}),
            GetParam() == 0 ? 384 : 128);
  EXPECT_EQ(cached_tokens({.prompt = joined(system, random_tokens(300, 4))}), 384);
}

TEST_P(ReuseTest, ACancelledPromptKeepsWhatItComputed) {
  Client& cancelled = roomy.add({.prompt = system, .max_tokens = 10});
  for (int i = 0; i < 3; ++i) roomy.step();
  cancelled.cancels_at = 0;
  EXPECT_EQ(cached_tokens({.prompt = system}), 192);
}

TEST_P(ReuseTest, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    roomy.add({.prompt = system, .max_tokens = 1, .sampling = {.seed = seed}});
  }
  const Client& branch =
      roomy.add({.prompt = joined(random_tokens(200, 1), random_tokens(100, 2))});
  const Client& unrelated = roomy.add({.prompt = random_tokens(20, 3), .max_tokens = 1});
  finish_and_check(roomy);
  EXPECT_EQ(branch.received.stats.cached_tokens, 192);
  EXPECT_EQ(unrelated.received.stats.queue_seconds, 0);
  EXPECT_EQ(roomy.scheduler().stats().computed_tokens, 400 + 3 * 16 + (300 - 192) + 20);
}

TEST_P(ReuseTest, FollowersGoOnWhenTheirLeaderIsCancelled) {
  Client& leader = roomy.add({.prompt = system, .max_tokens = 5});
  for (int i = 0; i < 2; ++i) roomy.add({.prompt = system, .max_tokens = 1});
  for (int i = 0; i < 2; ++i) roomy.step();
  leader.cancels_at = 0;
  finish_and_check(roomy);
  EXPECT_EQ(roomy.scheduler().stats().computed_tokens, 400 + 16);
}

TEST_P(ReuseTest, GenerationEndsAtTheContextEvenInTheSmallestPool) {
  Simulation tight(options(20 + GetParam()));
  const Client& grows = tight.add({.prompt = random_tokens(1000, 1), .max_tokens = 5000});
  const Client& full = tight.add({.prompt = random_tokens(1280, 2), .max_tokens = 5});
  finish_and_check(tight);
  EXPECT_EQ(grows.received.tokens.size(), 280);
  EXPECT_TRUE(full.received.tokens.empty());
}

TEST_P(ReuseTest, TheYoungestIsPausedOnceAndResumesFromTheCache) {
  Simulation tight(options(22 + 4 * GetParam()));
  const Client& older = tight.add({.prompt = random_tokens(400, 1), .max_tokens = 380});
  const Client& younger = tight.add({.prompt = random_tokens(400, 2), .max_tokens = 600});
  finish_and_check(tight);
  EXPECT_EQ(tight.scheduler().stats().preemptions, 1);
  EXPECT_LT(older.token_times.back(), younger.token_times[379]);
  EXPECT_LE(tight.scheduler().stats().computed_tokens, 1780 + 2 * kPageTokens);
}

TEST_P(ReuseTest, ScoresAreNotRepeatedAfterAPause) {
  Simulation tight(options(20 + GetParam()));
  Client& slow =
      tight.add({.prompt = random_tokens(900, 1), .max_tokens = 3, .score_prompt = true});
  slow.stalls_every = 500;
  slow.stall_seconds = 1000;
  tight.add({.prompt = random_tokens(1100, 2)});
  finish_and_check(tight);
  EXPECT_EQ(tight.scheduler().stats().preemptions, 1);
  EXPECT_EQ(slow.received.prompt_scores.size(), 899);
}

TEST_P(ReuseTest, ASlowReaderGivesUpItsSlotButKeepsItsPages) {
  Simulation one_slot(options(200, 1));
  Client& slow = one_slot.add({.prompt = system, .max_tokens = 30});
  slow.stalls_every = 20;
  slow.stall_seconds = 1000;
  const Client& next = one_slot.add({.prompt = random_tokens(10, 2), .max_tokens = 10});
  finish_and_check(one_slot);
  EXPECT_LT(next.token_times.back(), slow.token_times[20]);
  EXPECT_EQ(one_slot.scheduler().stats().computed_tokens, 429 + 19);
}

TEST_P(ReuseTest, RequestsAreAdmittedInOrder) {
  Simulation tight(options(20 + GetParam(), 2));
  for (const int length : {600, 1000, 10}) {
    tight.add({.prompt = random_tokens(length, length), .max_tokens = 10});
  }
  finish_and_check(tight);
  const auto queued = [&](int i) { return tight.clients()[i].received.stats.queue_seconds; };
  EXPECT_GT(queued(1), queued(0));
  EXPECT_GE(queued(2), queued(1));
}

INSTANTIATE_TEST_SUITE_P(StatePages, ReuseTest, testing::Values(0, 3));

}  // namespace
}  // namespace ternd::test
