// Every choice that the tuner can make, on the geometry of real cards.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "kernels/checks/check.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/knobs.h"
#include "tests/cuda/cards.h"

namespace ternd::test {
namespace {

struct CardAndCheck {
  Card card;
  checks::Check check;
};

void PrintTo(const CardAndCheck& run, std::ostream* out) {
  *out << run.card << "_" << run.check.name;
}

// A default run has a check of each kind of kernel, on the card with the most choices.
// TERND_CHECKS, as for the kernels, adds the other cards and checks.
std::vector<CardAndCheck> cards_and_checks() {
  constexpr std::string_view kFewChecks[] = {
      "product_start_up_ternary", "product_start_up_halves",    "gated_beside_a_router",
      "experts_start_up",         "attention_turbo3_same_bits", "delta_net_prompt"};
  const char* asked = std::getenv("TERND_CHECKS");
  const bool has_all = asked != nullptr && std::string_view(asked) == "cards";
  std::vector<CardAndCheck> runs;
  for (const checks::Check& check : checks::all_checks(checks::Depth::kQuick)) {
    if (has_all) {
      for (const Card& card : kCards) runs.push_back({card, check});
    } else if (std::ranges::count(kFewChecks, check.name) > 0) {
      runs.push_back({kH100, check});
    }
  }
  return runs;
}

class TunerCandidates : public testing::TestWithParam<CardAndCheck> {
 protected:
  using Choices = std::vector<std::pair<int, int>>;  // knobs and their values

  void TearDown() override { emulator::reset(); }

  // Gives a digest of every result that the check looked at, and notes which knobs it met.
  uint64_t run_check(const Choices& choices) {
    const std::unique_ptr<Backend> gpu = cuda::make_backend(0);
    Tuning& tuning = *gpu->tuning();
    for (const auto& [knob, value] : choices) tuning.set_everywhere(knob, value);
    emulator::counters() = {};
    GetParam().check.run(*gpu);
    for (const auto& [shape, settings] : tuning.shapes()) {
      // The back end has tried a copy before the check began.
      if (shape.kind == OperationKind::kCopy) continue;
      for (size_t knob = 0; knob < settings.size(); ++knob)
        was_read_[knob] |= settings[knob].was_read;
    }
    return emulator::counters().download_digest;
  }

  const std::vector<Knob> knobs_ = cuda::list_knobs();
  std::vector<char> was_read_ = std::vector<char>(knobs_.size());
};

// The knobs of a tile are also tried on the tiles that the estimate does not take.
TEST_P(TunerCandidates, PassAndGiveTheSameBits) {
  GetParam().card.emulate();
  emulator::settings().order = emulator::Order::kShuffled;
  const uint64_t estimated = run_check({});
  constexpr int kSplit = static_cast<int>(cuda::KnobId::kTileSplit);
  for (int knob = 0; knob < std::ssize(knobs_); ++knob) {
    if (was_read_[knob] == 0) continue;
    const bool is_of_tile = knobs_[knob].name.starts_with("tile_") && knob != kSplit;
    for (const int value : knobs_[knob].candidates) {
      SCOPED_TRACE(std::string(knobs_[knob].name) + " " + std::to_string(value));
      EXPECT_EQ(run_check({{knob, value}}), estimated);
      if (is_of_tile && was_read_[kSplit] != 0) {
        EXPECT_EQ(run_check({{knob, value}, {kSplit, 0}}), estimated) << "without a split";
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TunerCandidates, testing::ValuesIn(cards_and_checks()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ternd::test
