// A request with pictures gives the same bits, whatever else the engine is doing.

#include <gtest/gtest.h>

#include <atomic>

#include "engine/engine.h"
#include "tests/parity/narrowed_runner.h"
#include "tests/support/generations.h"
#include "tests/support/loaded_projector.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

struct SeeingModel {
  const char* architecture;
  const char* variant;
  const char* projector;
  CacheType cache;
  DraftKind draft = DraftKind::kNone;
};

std::ostream& operator<<(std::ostream& stream, const SeeingModel& model) {
  return stream << model.architecture;
}

class PictureEqualityTest : public testing::TestWithParam<SeeingModel> {
 protected:
  static constexpr int kContext = 6 * kPageTokens;

  // A tight pool holds one sequence. The CPU stands in for a GPU, which alone has a RAM tier.
  LoadedModel load(bool is_tight = false) const {
    const MemoryOptions memory{.context = kContext,
                               .key_type = GetParam().cache,
                               .value_type = GetParam().cache,
                               .cache_tokens = is_tight ? kContext : 8 * kContext,
                               .slots = is_tight ? 1 : 4,
                               .ram_tier = {is_tight ? 64 << 20 : 0}};
    return load_model(model_.file(), {.devices = on_gpu(on_cpu({is_tight ? 1 : 2}).front().backend),
                                      .memory = memory,
                                      .speculation = {.verifies = true, .kind = GetParam().draft},
                                      .calibrate = false,
                                      .projector = {.file = &projector_.file, .most_tokens = 24}});
  }

  // Adds a picture, and a little text after it and between its parts.
  GenerationRequest with_picture(GenerationRequest request, int seed, int width = 200) {
    const auto picture = pattern_picture(width, 130, seed);
    picture->decode = [this, decode = picture->decode] {
      ++decodings_;
      return decode();
    };
    for (PicturePart& part : roomy_.picture_format->expand(picture).parts) {
      part.span.first = static_cast<Position>(request.prompt.size());
      request.media.push_back(part.span);
      request.prompt.resize(part.span.end(), 500);
      request.prompt.insert(request.prompt.end(), {7, 8});
    }
    return request;
  }

  // The first picture of each lies across the end of a page.
  std::vector<GenerationRequest> requests(int max_tokens) {
    return {with_picture(greedy(58, max_tokens, 1), 1),
            with_picture(with_picture(sampled(55, max_tokens, 2), 2), 3, 70),
            with_picture(greedy(125, max_tokens, 3), 4)};
  }

  static BatchRun together(const LoadedModel& model, const std::vector<GenerationRequest>& all,
                           const SpeculationOptions& speculation = {}) {
    return run_together(*model.runner, all, speculation, model.pictures.get());
  }

  GenerationUpdate alone(const GenerationRequest& request) const {
    GenerationUpdate output = together(roomy_, {request}).outputs.front();
    EXPECT_EQ(std::ssize(output.tokens), request.max_tokens);
    return output;
  }

  void expect_as_if_alone(const BatchRun& run, const std::vector<GenerationRequest>& all) const {
    for (size_t i = 0; i < all.size(); ++i) expect_same_bits(run.outputs[i], alone(all[i]));
  }

  const TinyFile model_{GetParam().architecture, "Q8_0", GetParam().variant};
  const ProjectorFile projector_{{.type = GetParam().projector, .layers = 1, .head_size = 16}};
  const LoadedModel roomy_ = load();
  std::atomic<int> decodings_ = 0;
};

TEST_P(PictureEqualityTest, InABatchWithDrafts) {
  const bool by_lookup = GetParam().draft == DraftKind::kNone;
  std::vector repeating = requests(24);
  // Lookup needs a text that repeats, and a bias makes the reply go on with it.
  for (GenerationRequest& request : repeating) {
    request.prompt.resize(request.prompt.size() + 12, 9);
    request.sampling.logit_bias = {{9, 40}};
  }
  const BatchRun run =
      together(roomy_, repeating, {.lookup = by_lookup, .min_tokens = 2, .max_tokens = 2});
  EXPECT_GE(run.most_segments, 2);
  EXPECT_GT(run.outputs.back().stats.drafted_tokens, 0);
  expect_as_if_alone(run, repeating);
}

TEST_P(PictureEqualityTest, AfterAPause) {
  const std::vector all{with_picture(greedy(30, 170, 1), 1), with_picture(sampled(20, 180, 2), 2)};
  NarrowedRunner narrowed(*roomy_.runner, 4 * kPageTokens, {});
  const BatchRun run = run_together(narrowed, all, {}, roomy_.pictures.get());
  EXPECT_GT(run.stats.preemptions, 0);
  expect_as_if_alone(run, all);
}

TEST_P(PictureEqualityTest, FromTheRamTier) {
  std::vector all = requests(50);
  const LoadedModel model = load(true);
  BatchRun run = run_two_turns(*model.runner, all, {}, model.pictures.get());
  EXPECT_GT(run.stats.host_tier.pages_loaded, 0);
  EXPECT_EQ(decodings_, 4) << "no picture is decoded for a second turn";
  for (size_t i = 0; i < all.size(); ++i) {
    expect_same_bits(run.outputs[all.size() + i], alone(continued(all[i], run.outputs[i])));
  }
}

TEST_P(PictureEqualityTest, OnlyTheSamePictureComesFromTheCache) {
  LoadedModel model = load();
  Engine engine(std::move(model.runner), {}, nullptr, std::move(model.pictures));
  const auto request_with = [&](int seed) {
    GenerationRequest request = with_picture(greedy(3, 4, 1), seed);
    request.prompt.resize(kPageTokens + 5, 9);
    return request;
  };
  const GenerationUpdate cold = read_all(engine.submit(request_with(1)));
  const GenerationUpdate warm = read_all(engine.submit(request_with(1)));
  EXPECT_EQ(warm.stats.cached_tokens, kPageTokens);
  EXPECT_EQ(decodings_, 1);
  expect_same_bits(warm, cold);

  const GenerationUpdate other = read_all(engine.submit(request_with(2)));
  EXPECT_EQ(other.stats.cached_tokens, 0);
  EXPECT_NE(other.tokens[0].logprob, cold.tokens[0].logprob);
  expect_same_bits(other, alone(request_with(2)));
}

INSTANTIATE_TEST_SUITE_P(
    Towers, PictureEqualityTest,
    testing::Values(SeeingModel{"qwen35", "rotated+mtp-trained+pictures", "qwen3vl_merger",
                                CacheType::kTurbo3, DraftKind::kMtp},
                    SeeingModel{"llama", "pictures", "idefics3", CacheType::kF16},
                    SeeingModel{"gemma3", "pictures", "gemma3", CacheType::kQ8_0},
                    SeeingModel{"gemma4", "pictures", "gemma4v", CacheType::kTurbo3}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace ternd::test
