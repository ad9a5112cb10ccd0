#include <gtest/gtest.h>

#include <algorithm>

#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

using test::LoneSequence;
using test::TinyFile;

std::span<const Token> some_text(int first, int count) {
  static const std::vector<Token> text = test::parity_prompt(2 * kPageTokens);
  return std::span(text).subspan(first, count);
}

TEST(Rollback, RejectedRowsLeaveNoTrace) {
  for (const char* architecture : {"llama", "qwen35", "qwen35moe"}) {
    const TinyFile file(architecture, "Q8_0", "plain");
    for (const CacheType cache : {CacheType::kF16, CacheType::kTurbo3}) {
      const LoadedModel model = file.load({}, cache);
      LoneSequence plain(*model.runner, 0);
      LoneSequence speculative(*model.runner, 1);
      for (const auto& [kept, rejected] :
           {std::pair{1, 3}, {5, 1}, {1, 31}, {50, 0}, {3, 4}, {4, 0}, {2, 9}, {3, 0}}) {
        const auto tokens = some_text(plain.length(), kept);
        EXPECT_TRUE(speculative.verify(tokens, rejected) == plain.step(tokens))
            << architecture << " " << plain.length();
      }
    }
  }
}

TEST(ModelDrafter, ComputesWhatItsModelWouldAloneAndForgetsItsGuesses) {
  const TinyFile target("llama", "Q8_0", "plain");
  for (const char* architecture : {"qwen3", "qwen35"}) {
    const TinyFile draft(architecture, "Q8_0", "plain");
    const LoadedModel both = target.load({.kind = DraftKind::kModel, .file = &draft.file()});
    const LoadedModel alone = draft.load({});
    LoneSequence sequence(*both.runner, 1);
    for (const int anchor : {0, 2, 62, 63}) {
      const int length = sequence.length();
      if (anchor > 0) sequence.step(some_text(length, anchor - length));
      const std::vector<Token> guesses{some_text(anchor, 1)[0], 'a', 'b', 'c'};
      LoneSequence expected(*alone.runner);
      if (anchor > 0) expected.step(some_text(0, anchor));
      EXPECT_TRUE(sequence.draft(guesses) == expected.step(guesses)) << architecture << anchor;
    }
  }
}

TEST(ModelDrafter, PaddingOnEitherSideIsNeverGuessed) {
  const TinyFile plain("llama", "Q8_0", "plain");
  const TinyFile padded("llama", "Q8_0", "padded");
  for (const auto& [target, draft] : {std::pair{&plain, &padded}, {&padded, &plain}}) {
    const LoadedModel model = target->load({.kind = DraftKind::kAuto, .file = &draft->file()});
    EXPECT_EQ(model.runner->drafter()->limits().pool->vocabulary, 512);
    const LoadedModel alone = draft->load({});
    LoneSequence::Logits expected = LoneSequence(*alone.runner).step(some_text(0, 1));
    expected[0].resize(512);
    EXPECT_TRUE(LoneSequence(*model.runner).draft(some_text(0, 1)) == expected);
  }
}

TEST(MtpDrafter, ChangesNothingInTheTrunk) {
  const TinyFile file("qwen35", "Q8_0", "mtp+rotated");
  for (const CacheType cache : {CacheType::kF16, CacheType::kTurbo3}) {
    const LoadedModel with = file.load({.kind = DraftKind::kMtp}, cache);
    const LoadedModel without = file.load({.verifies = false}, cache);
    LoneSequence drafted(*with.runner);
    LoneSequence plain(*without.runner);
    for (const int count : {7, 1, 60, 2}) {
      drafted.draft(some_text(0, 3));
      const auto tokens = some_text(plain.length(), count);
      EXPECT_TRUE(drafted.step(tokens) == plain.step(tokens));
    }
  }
}

TEST(MtpDrafter, ASeparateFileGivesTheSameHead) {
  const TinyFile whole("qwen35", "Q8_0", "mtp+rotated");
  const TinyFile trunk("qwen35", "Q8_0", "rotated");
  const TinyFile head("qwen35", "Q8_0", "mtp+no-trunk");
  const auto guess = [](const LoadedModel& model) {
    EXPECT_EQ(model.draft_kind, DraftKind::kMtp);
    LoneSequence sequence(*model.runner);
    sequence.step(some_text(0, 9));
    return sequence.draft(some_text(9, 2));
  };
  EXPECT_TRUE(guess(trunk.load({.kind = DraftKind::kAuto, .file = &head.file()})) ==
              guess(whole.load({.kind = DraftKind::kAuto})));
}

TEST(MtpDrafter, SequencesInOneStepAndOnePassGuessAsTheyWouldAlone) {
  const LoadedModel model = TinyFile("qwen35", "Q8_0", "mtp").load({.kind = DraftKind::kMtp});
  Runner& runner = *model.runner;
  const std::span<const Token> texts[] = {some_text(0, 9), some_text(20, 9)};
  const int lengths[] = {5, 3};
  LoneSequence sequences[] = {LoneSequence(runner, 0), LoneSequence(runner, 1)};
  LoneSequence::Logits alone[2];
  for (int i = 0; i < 2; ++i) {
    sequences[i].step(texts[i].first(lengths[i]));
    alone[i] = sequences[i].draft(texts[i].subspan(lengths[i], 2));
  }

  const std::vector<SampleRequest> samples(7);
  StepPlan step{.segments = {sequences[0].segment(0, texts[0].first(5), {}),
                             sequences[1].segment(0, texts[1].first(7), samples)}};
  step.segments[1].drafts = 6;
  runner.submit(step);
  runner.collect();
  runner.accept(lengths);
  for (int depth = 0; depth < 2; ++depth) {
    LoneSequence::Logits logits(2, std::vector<float>(runner.limits().vocabulary));
    const SampleRequest requests[] = {{.logits = logits[0]}, {.logits = logits[1]}};
    DraftPlan pass;
    for (const int i : {depth, 1 - depth}) {
      const Position first = lengths[i] + depth;
      pass.segments.push_back(
          {sequences[i].segment(first, texts[i].subspan(first, 1), {&requests[i], 1}), depth,
           5 + i});
    }
    runner.drafter()->submit(pass);
    runner.drafter()->collect();
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(logits[i] == alone[i][depth]) << i << depth;
  }
}

// Within a step, the vector goes from row to row; between steps, through the state.
TEST(MtpDrafter, AHiddenVectorMayBeLongerThanAStateBlock) {
  test::TinyModel wide = test::tiny_model("qwen35", "Q1_0", "mtp");
  wide.width = kStateBlockFloats + 128;
  wide.layers = 1;
  wide.feed_forward = 128;
  wide.heads = wide.kv_heads = wide.delta_key_heads = wide.delta_value_heads = 1;
  const LoadedModel model = TinyFile(wide).load({.kind = DraftKind::kMtp});
  LoneSequence whole(*model.runner, 0);
  LoneSequence cut(*model.runner, 1);
  whole.step(some_text(0, 3));
  for (int position = 0; position < 3; ++position) cut.step(some_text(position, 1));
  EXPECT_TRUE(cut.draft(some_text(3, 1)) == whole.draft(some_text(3, 1)));
}

// Tests of speculation rely on these to reach both acceptance and rejection.
TEST(TinyDrafts, AreRightPartOfTheTime) {
  const auto expect_partly_right = [](const LoadedModel& model) {
    constexpr int kTrials = 60;
    const auto likeliest = [](const LoneSequence::Logits& rows) {
      return std::max_element(rows[0].begin(), rows[0].end()) - rows[0].begin();
    };
    LoneSequence sequence(*model.runner);
    int right = 0;
    for (int position = 0; position < kTrials; ++position) {
      const auto guess = likeliest(sequence.draft(some_text(position, 1)));
      right += guess == likeliest(sequence.step(some_text(position, 1))) ? 1 : 0;
    }
    EXPECT_GT(right, kTrials / 3) << model.spec.architecture;
    EXPECT_LT(right, kTrials - 3) << model.spec.architecture;
  };
  for (const char* architecture : {"llama", "qwen35"}) {
    const TinyFile draft(architecture, "Q8_0", "quiet+shallow");
    expect_partly_right(TinyFile(architecture, "Q8_0", "quiet")
                            .load({.kind = DraftKind::kModel, .file = &draft.file()}));
  }
  for (const char* architecture : {"qwen35", "qwen35moe"}) {
    expect_partly_right(
        TinyFile(architecture, "Q8_0", "mtp-trained+rotated").load({.kind = DraftKind::kMtp}));
  }
}

}  // namespace
}  // namespace ternd
