// DFlash's guesses are NumPy's, change no token, and do not depend on where its pages have been.

#include <gtest/gtest.h>

#include <map>
#include <tuple>

#include "engine/disk/disk_tier.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/support/dflash_runs.h"
#include "tests/support/tiny_dflash.h"

namespace ternd::test {
namespace {

constexpr double kDflashBound = 0.002;  // for the f16 cache

// An entry with a mistake follows the one that it is a wrong form of.
TEST(DflashParity, GuessesAgreeWithNumPyAndWithNoneOfItsMistakes) {
  std::map<std::string, std::vector<std::vector<DraftToken>>> blocks;
  int mistakes = 0;
  for (const DflashCase& each : dflash_cases()) {
    if (each.mistake.empty()) blocks[each.variant] = guess_blocks(each, on_cpu());
    const double error = dflash_error(blocks.at(each.variant), each);
    RecordProperty(each.variant + each.mistake, std::to_string(error));
    if (each.mistake.empty()) {
      EXPECT_LE(error, kDflashBound) << each.variant;
    } else {
      EXPECT_GT(error, 20 * kDflashBound) << each.mistake;
      ++mistakes;
    }
  }
  EXPECT_EQ(mistakes, 8);
}

// Passes everything on to a drafter, and expects the same block whenever it is asked the same.
class RepeatCheck final : public Drafter {
 public:
  const DrafterLimits& limits() const override { return inner->limits(); }
  void submit(const DraftPlan& plan) override { inner->submit(*(plan_ = &plan)); }

  std::span<const DraftToken> collect() override {
    const std::span<const DraftToken> guesses = inner->collect();
    const size_t size = guesses.size() / plan_->segments.size();
    for (size_t i = 0; i < plan_->segments.size(); ++i) {
      const DraftSegment& segment = plan_->segments[i];
      std::vector<std::pair<Token, float>> block;
      for (const DraftToken& guess : guesses.subspan(i * size, size)) {
        block.emplace_back(guess.token, guess.probability);
      }
      const auto [known, is_new] = blocks_.try_emplace(
          {segment.rows.samples.front().seed, segment.rows.first, segment.block_rows}, block);
      EXPECT_EQ(block, known->second) << "at position " << segment.rows.first;
      repeats += is_new ? 0 : 1;
    }
    return guesses;
  }

  Drafter* inner = nullptr;
  int repeats = 0;

 private:
  const DraftPlan* plan_ = nullptr;
  std::map<std::tuple<uint64_t, Position, int>, std::vector<std::pair<Token, float>>> blocks_;
};

class CheckedRunner final : public Runner {
 public:
  CheckedRunner(Runner& inner, RepeatCheck& check) : inner_(inner), check_(check) {
    check.inner = inner.drafter();
    check.repeats = 0;
  }

  const RunnerLimits& limits() const override { return inner_.limits(); }
  void submit(const StepPlan& plan) override { inner_.submit(plan); }
  std::span<const SampledToken> collect() override { return inner_.collect(); }
  void accept(std::span<const int> rows) override { inner_.accept(rows); }
  Drafter* drafter() override { return &check_; }
  PageStore* store() override { return inner_.store(); }

 private:
  Runner& inner_;
  RepeatCheck& check_;
};

struct DflashSubject {
  const char* name;
  const char* architecture;
  const char* type;
  const char* target;
  const char* variant;
  CacheType cache;
};

std::ostream& operator<<(std::ostream& stream, const DflashSubject& subject) {
  return stream << subject.name;
}

class DflashEqualityTest : public testing::TestWithParam<DflashSubject> {
 protected:
  static constexpr int kContext = 4 * kPageTokens;
  static constexpr SpeculationOptions kFixed{.min_tokens = 3, .max_tokens = 3};

  LoadedModel load(MemoryOptions memory, DraftKind kind = DraftKind::kDflash) const {
    memory.context = kContext;
    memory.key_type = memory.value_type = GetParam().cache;
    const bool is_placed = memory.gpu_layers || memory.ram_tier.bytes > 0;
    return load_model(
        target_.file(),
        {.devices = is_placed ? on_gpu(cpu::make_backend(cpu::fastest_kernels(), 1)) : on_cpu(),
         .memory = memory,
         .speculation = {.kind = kind, .file = &dflash_.file()},
         .calibrate = false,
         .rehearse = false,
         .disk = {disk, "tiny"}});
  }

  // Its blocks must be those of the earlier runs.
  template <typename Run>
  BatchRun run_drafting(Run run, const MemoryOptions& memory,
                        const std::vector<GenerationRequest>& requests) {
    const LoadedModel model = load(memory);
    CheckedRunner runner(*model.runner, check);
    return run(runner, requests, kFixed, nullptr);
  }

  BatchRun run_plain(const std::vector<GenerationRequest>& requests) const {
    return run_together(*load(ample, DraftKind::kNone).runner, requests);
  }

  const MemoryOptions ample{.cache_tokens = 8 * kContext, .slots = 8};
  RepeatCheck check;
  std::shared_ptr<DiskTier> disk;

 private:
  TinyFile target_{GetParam().architecture, GetParam().type, GetParam().target};
  TinyDflash dflash_{"Q8_0", GetParam().variant};
};

TEST_P(DflashEqualityTest, InABatchAloneAndWithLayersOnAnotherDevice) {
  std::vector<GenerationRequest> requests;
  for (int i = 0; i < 6; ++i) requests.push_back(easily_guessed(3 + 11 * i, 24, i));
  const BatchRun together = run_drafting(run_together, ample, requests);
  expect_same_bits(together, run_plain(requests));
  EXPECT_GT(together.stats.accepted_tokens, together.stats.drafted_tokens / 10);
  EXPECT_LT(together.stats.accepted_tokens, together.stats.drafted_tokens);

  MemoryOptions split = ample;
  split.gpu_layers = 2;
  for (const MemoryOptions& memory : {ample, split}) {
    expect_same_bits(run_drafting(run_together, memory, {requests[5]}).outputs[0],
                     together.outputs[5]);
    EXPECT_GT(check.repeats, 4);
  }
}

TEST_P(DflashEqualityTest, AfterACacheHitOnTheDeviceAndInRam) {
  const std::vector firsts{easily_guessed(130, 6, 1), easily_guessed(140, 6, 2)};
  const BatchRun plain = run_two_turns(*load(ample, DraftKind::kNone).runner, firsts);
  run_drafting(run_together, ample,
               {continued(firsts[0], plain.outputs[0]), continued(firsts[1], plain.outputs[1])});
  const RepeatCheck cold = check;

  const MemoryOptions tight{.cache_tokens = kContext, .slots = 1, .ram_tier = {64 << 20}};
  for (const MemoryOptions& memory : {ample, tight}) {
    check = cold;
    const BatchRun turns = run_drafting(run_two_turns, memory, firsts);
    expect_same_bits(turns, plain);
    EXPECT_EQ(turns.outputs[2].stats.cached_tokens, 2 * kPageTokens);
    EXPECT_EQ(turns.outputs[3].stats.cached_tokens, 2 * kPageTokens);
    EXPECT_EQ(turns.stats.host_tier.pages_loaded > 0, memory.ram_tier.bytes > 0);
    EXPECT_GE(check.repeats, 2);
  }
}

TEST_P(DflashEqualityTest, AfterARestartWithTheDiskTier) {
  const TemporaryFolder folder;
  const auto run_in_new_engine = [&] {
    disk = std::make_shared<DiskTier>(DiskTierOptions{folder / "pages", {256 << 20}});
    disk->await_listing();
    const LoadedModel model = load(ample);
    disk.reset();
    Engine engine(std::make_unique<CheckedRunner>(*model.runner, check), {.speculation = kFixed});
    return read_all(engine.submit(easily_guessed(130, 40, 1), [] {}));
  };
  const GenerationUpdate cold = run_in_new_engine();
  const GenerationUpdate stored = run_in_new_engine();
  EXPECT_EQ(stored.stats.cached_tokens, 2 * kPageTokens);
  expect_same_bits(stored, cold);
  EXPECT_GT(check.repeats, 0);
}

// Both are admitted, and they outgrow the pool together.
TEST_P(DflashEqualityTest, AfterAPause) {
  const std::vector requests{easily_guessed(60, 110, 1), easily_guessed(60, 110, 2)};
  const MemoryOptions scarce{.cache_tokens = kContext, .slots = 2};
  run_drafting(run_together, ample, requests);
  const BatchRun paused = run_drafting(run_together, scarce, requests);
  EXPECT_GT(paused.stats.preemptions, 0);
  EXPECT_GT(check.repeats, 30);
  expect_same_bits(paused, run_plain(requests));
}

INSTANTIATE_TEST_SUITE_P(
    Drafters, DflashEqualityTest,
    testing::Values(DflashSubject{"DenseDflash", "qwen3", "Q8_0", "tied-head", "window",
                                  CacheType::kF16},
                    DflashSubject{"GemmaDflash2", "gemma3", "Q8_0", "plain", "selector+window",
                                  CacheType::kF16},
                    DflashSubject{"TernaryDflash2", "qwen35", "PQ2_0", "rotated", "selector+window",
                                  CacheType::kTurbo3},
                    DflashSubject{"HybridDspark", "qwen35", "Q8_0", "plain",
                                  "markov+noise+long-window", CacheType::kQ8_0}),
    testing::PrintToStringParamName());

// The MTP head has been made to fit its trunk, and the DFlash drafter is only random.
TEST(DflashAndMtp, TheBetterOneDraftsAndTheTextIsUnchanged) {
  const TinyFile target("qwen35", "Q8_0", "mtp-trained+rotated");
  const TinyDflash dflash("Q8_0", "selector+window");
  const auto run = [&](const DraftOptions& drafts) {
    const LoadedModel model =
        load_model(target.file(), {.devices = on_cpu(),
                                   .memory = {.context = 256, .cache_tokens = 256, .slots = 1},
                                   .speculation = drafts});
    return run_together(*model.runner, {greedy(20, 120, 1)}, {.min_tokens = 2, .max_tokens = 2});
  };
  const BatchRun both = run({.kind = DraftKind::kAuto, .file = &dflash.file()});
  const BatchRun head = run({.kind = DraftKind::kMtp});
  const BatchRun blocks = run({.kind = DraftKind::kDflash, .file = &dflash.file()});
  expect_same_bits(both, run({.verifies = false}));
  EXPECT_LT(blocks.stats.accepted_tokens, head.stats.accepted_tokens / 4);
  EXPECT_GT(both.stats.accepted_tokens, head.stats.accepted_tokens * 3 / 4);
}

}  // namespace
}  // namespace ternd::test
