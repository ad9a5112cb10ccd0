// The search and the store, on a device whose timings are made up.

#include "engine/load/tuning/tuner.h"

#include <gmock/gmock.h>

#include <fstream>

#include "engine/load/tuning/tuning_store.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

enum MadeUpKnob { kWidth, kDepth, kUnused };

Tuning made_up_tuning() {
  return Tuning({{"width", {1, 2, 4}}, {"depth", {2, 3}}, {"unused", {7, 8}}});
}

OperationShape product_of(int rows, int tokens) {
  return {OperationKind::kProduct, token_class(tokens), 0, rows, 64};
}

class TunerTest : public testing::Test {
 protected:
  static constexpr int kShort = 16;
  static constexpr int kTall = 4096;

  // A step has two products. Unless a test says otherwise, they want different widths, and a depth
  // changes too little to tell from noise.
  std::function<double(int rows, int width, int depth)> cost_ = [](int rows, int width, int depth) {
    return (width == (rows == kShort ? 1 : 4) ? 0.001 : 0.002) * (depth == 3 ? 0.99 : 1);
  };

  int read(int rows, int tokens, MadeUpKnob knob) {
    Tuning::Setting& setting = tuning_.of(product_of(rows, tokens))[knob];
    setting.was_read = true;
    return setting.value.value_or(2);
  }

  std::vector<TunedStep> run(std::vector<int> sizes, double seconds = 20, int rounds = 1) {
    const auto run_step = [&](int tokens) {
      ShapeSeconds times;
      for (const int rows : {kShort, kTall}) {
        EXPECT_EQ(chosen(rows, tokens, kUnused), std::nullopt);
        const double cost = cost_(rows, read(rows, tokens, kWidth), read(rows, tokens, kDepth));
        now_ += times[product_of(rows, tokens)] = tokens * cost;
      }
      return times;
    };
    return tune(tuning_,
                {run_step, [&] { return now_; }, std::move(sizes), seconds, rounds,
                 [&](double done) { progress_.push_back(done); }},
                tuned_);
  }

  std::optional<int> chosen(int rows, int tokens, MadeUpKnob knob) {
    return tuning_.of(product_of(rows, tokens))[knob].value;
  }

  Tuning tuning_ = made_up_tuning();
  std::set<OperationShape> tuned_;
  double now_ = 0;
  std::vector<double> progress_;
};

TEST_F(TunerTest, EachShapeKeepsItsOwnFastestCandidate) {
  const std::vector<TunedStep> steps = run({1, 16});
  for (const int tokens : {1, 16}) {
    EXPECT_EQ(chosen(kShort, tokens, kWidth), 1);
    EXPECT_EQ(chosen(kTall, tokens, kWidth), 4);
    EXPECT_EQ(chosen(kTall, tokens, kDepth), std::nullopt);
  }
  ASSERT_EQ(steps.size(), 2);
  EXPECT_DOUBLE_EQ(steps[0].seconds_before, 0.004);
  EXPECT_DOUBLE_EQ(steps[0].seconds_after, 0.002);
  EXPECT_EQ(tuned_.size(), 4);
}

TEST_F(TunerTest, OneDisturbedRunDoesNotDecide) {
  cost_ = [steady = cost_, calls = 0](int rows, int width, int depth) mutable {
    return steady(rows, width, depth) * (++calls % 5 == 0 ? 4 : 1);
  };
  run({1});
  EXPECT_EQ(chosen(kShort, 1, kWidth), 1);
  EXPECT_EQ(chosen(kTall, 1, kWidth), 4);
}

TEST_F(TunerTest, ItEndsInTimeAndReportsProgressAfterEveryStep) {
  const std::vector<TunedStep> steps = run({1, 16, 2048, 32}, 20);
  EXPECT_LE(now_, 20);
  EXPECT_GT(now_, 10);
  EXPECT_THAT(steps, ElementsAre(testing::Field(&TunedStep::tokens, 1),
                                 testing::Field(&TunedStep::tokens, 16),
                                 testing::Field(&TunedStep::tokens, 32)));
  EXPECT_FALSE(tuned_.contains(product_of(kTall, 2048)));
  EXPECT_TRUE(std::ranges::is_sorted(progress_));
  EXPECT_GT(progress_.size(), 100);
  EXPECT_EQ(progress_.back(), 1);
}

TEST_F(TunerTest, RunningOutOfTimeLeavesNoCandidateHalfTried) {
  cost_ = [](int, int width, int) { return width == 2 ? 1 : 1.1; };
  EXPECT_THAT(run({1}, 11), IsEmpty());
  EXPECT_EQ(chosen(kShort, 1, kWidth), std::nullopt);
  EXPECT_THAT(tuned_, IsEmpty());
}

TEST_F(TunerTest, RunningOutOfTimeKeepsTheKnobsThatWereFinished) {
  cost_ = [](int, int width, int depth) { return (width == 4 ? 0.9 : 1) * (depth == 3 ? 0.5 : 1); };
  EXPECT_EQ(run({1}, 16).size(), 1);
  EXPECT_LE(now_, 16);
  EXPECT_EQ(chosen(kTall, 1, kWidth), 4);
  EXPECT_EQ(chosen(kTall, 1, kDepth), std::nullopt);
  EXPECT_EQ(tuned_.size(), 2);
}

TEST_F(TunerTest, ChoicesThatSlowEachOtherAreTakenBack) {
  cost_ = [&](int rows, int width, int) {
    const bool clash = read(kShort, 1, kWidth) == 1 && read(kTall, 1, kWidth) == 4;
    return clash ? 0.005 : width == (rows == kShort ? 1 : 4) ? 0.001 : 0.002;
  };
  const std::vector<TunedStep> steps = run({1});
  EXPECT_EQ(chosen(kShort, 1, kWidth), std::nullopt);
  EXPECT_DOUBLE_EQ(steps.at(0).seconds_after, 0.004);
}

TEST_F(TunerTest, ALaterRoundFindsWhatAnotherKnobHasOpened) {
  cost_ = [](int, int width, int depth) { return depth == 2 ? 0.003 : width == 4 ? 0.001 : 0.002; };
  run({1});
  EXPECT_EQ(chosen(kTall, 1, kWidth), std::nullopt);
  run({16}, 20, 3);
  EXPECT_EQ(chosen(kTall, 16, kWidth), 4);
}

TEST_F(TunerTest, ATunedShapeIsLeftAloneAndAnyOtherMayGoBackToItsEstimate) {
  cost_ = [&](int rows, int, int) { return chosen(rows, 1, kWidth) ? 0.002 : 0.001; };
  tuning_.set_everywhere(kWidth, 4);
  tuned_.insert(product_of(kShort, 1));
  run({1});
  EXPECT_EQ(chosen(kShort, 1, kWidth), 4);
  EXPECT_EQ(chosen(kTall, 1, kWidth), std::nullopt);
}

class TuningStoreTest : public TunerTest {
 protected:
  TuningStoreTest() {
    run({1});
    store_.save(tuning_, tuned_);
  }

  const test::TemporaryFolder folder_;
  const TuningStore store_{folder_ / "new/tuning", "a card"};
  Tuning loaded_ = made_up_tuning();
};

TEST_F(TuningStoreTest, ChoicesComeBackOnlyForTheSameIdentity) {
  EXPECT_THAT(TuningStore(folder_ / "new/tuning", "a card, updated").load(loaded_), IsEmpty());
  EXPECT_EQ(store_.load(loaded_), tuned_);
  EXPECT_EQ(loaded_.of(product_of(kTall, 1))[kWidth].value, 4);
  EXPECT_EQ(loaded_.of(product_of(kTall, 1))[kDepth].value, std::nullopt);
}

TEST_F(TuningStoreTest, ADamagedFileSetsNothing) {
  const std::string whole = test::read_file(store_.path());
  const auto replaced = [&](std::string_view from, std::string_view to) {
    return std::string(whole).replace(whole.rfind(from), from.size(), to);
  };
  for (const std::string& text :
       {std::string(), whole.substr(0, whole.size() / 2), std::string(whole.size(), '\0'),
        std::string("[]"), replaced("\"width\":4", "\"width\":5"),
        replaced("\"width\":4", "\"width\":\"4\""), replaced("width", "wodth"),
        replaced("product", "prodict"), replaced("a card", "another"), replaced("4096", "1e99")}) {
    std::ofstream(store_.path(), std::ios::binary) << text;
    EXPECT_THAT([&] { store_.load(loaded_); }, test::FailsWith("is damaged")) << text;
    EXPECT_THAT(loaded_.shapes(), IsEmpty());
  }
}

}  // namespace
}  // namespace ternd
