// DFlash on the emulated GPU.

#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/dflash_runs.h"
#include "tests/support/tiny_dflash.h"

namespace ternd::test {
namespace {

bool wants_slow_checks() {
  const char* depth = std::getenv("TERND_CHECKS");
  return depth != nullptr && std::string_view(depth) != "quick";
}

class EmulatedDflash : public testing::Test {
 protected:
  EmulatedDflash() {
    emulator::settings().order = emulator::Order::kShuffled;
    emulator::settings().hides_memory = true;
  }
  void TearDown() override { emulator::reset(); }
};

// TERND_CHECKS, as for the kernels, adds DSpark.
TEST_F(EmulatedDflash, GuessesAgreeWithNumPy) {
  const bool is_thorough = wants_slow_checks();
  int cases = 0;
  for (const DflashCase& each : dflash_cases()) {
    const bool is_wanted = each.variant == "selector+window" ||
                           (is_thorough && each.variant.starts_with("markov+noise"));
    if (!is_wanted || !each.mistake.empty()) continue;
    EXPECT_LE(dflash_error(guess_blocks(each, on_gpu(cuda::make_backend(0))), each), 0.005)
        << each.variant;
    ++cases;
  }
  EXPECT_EQ(cases, is_thorough ? 2 : 1);
}

TEST_F(EmulatedDflash, TapsComeFromEachOfThreeCards) {
  if (!wants_slow_checks()) GTEST_SKIP() << "it is slow; set TERND_CHECKS=thorough";
  emulator::settings().more_cards = {{int64_t{3} << 30, 3}, {int64_t{2} << 30, 7}};
  const std::vector<DflashCase> cases = dflash_cases();
  const auto subject = std::ranges::find_if(cases, [](const DflashCase& each) {
    return each.variant == "selector+window" && each.mistake.empty();
  });
  EXPECT_LE(dflash_error(guess_blocks(*subject, on_cards(cuda::make_backend, {1, 1, 2})), *subject),
            0.005);
}

// The first layer is on the CPU, so one tap crosses between the devices.
TEST_F(EmulatedDflash, ChangesNoBitOfARotatedTernaryModel) {
  const TinyFile target("qwen35", "PQ2_0", "rotated");
  const TinyDflash dflash("Q4_0", "selector+window");
  const LoadedModel model = load_model(
      target.file(), {.devices = on_gpu(cuda::make_backend(0)),
                      .memory = {.context = 128,
                                 .key_type = CacheType::kTurbo3,
                                 .value_type = CacheType::kTurbo3,
                                 .cache_tokens = 256,
                                 .slots = 2,
                                 .gpu_layers = 3},
                      .speculation = {.kind = DraftKind::kDflash, .file = &dflash.file()},
                      .calibrate = false,
                      .rehearse = false});
  const std::vector requests{easily_guessed(kPageTokens - 4, 10, 1), easily_guessed(3, 10, 2)};
  const BatchRun drafted =
      run_together(*model.runner, requests, {.min_tokens = 2, .max_tokens = 2});
  expect_same_bits(drafted, run_together(*model.runner, requests, {.max_tokens = 0}));
  EXPECT_GT(drafted.stats.accepted_tokens, 0);
  EXPECT_LT(drafted.stats.accepted_tokens, drafted.stats.drafted_tokens);
  EXPECT_EQ(emulator::counters().pageable_copies, 0);
}

}  // namespace
}  // namespace ternd::test
