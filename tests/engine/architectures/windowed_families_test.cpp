#include <gmock/gmock.h>

#include <cmath>

#include "engine/commands/bench/synthetic_shapes.h"
#include "engine/load/model_plan.h"
#include "tests/support/errors.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

gguf::Metadata keys_of(std::string_view shape) { return bench::describe(bench::find_shape(shape)); }

// The makers give 25.2 and 20.9 billion.
TEST(WindowedFamilies, HaveTheRealModelsParameters) {
  const auto billions = [](std::string_view name) {
    double parameters = 0;
    for (const TensorSpec& tensor :
         describe_model(keys_of(name), bench::find_shape(name).vocabulary).tensors) {
      parameters += static_cast<double>(tensor.elements());
    }
    return parameters / 1e9;
  };
  EXPECT_NEAR(billions("gemma4-26b-a4b"), 25.2, 0.05);
  EXPECT_NEAR(billions("gpt-oss-20b"), 20.9, 0.05);
}

// In transformers, the blend of gpt-oss runs from pair 8.09 to pair 17.40.
TEST(WindowedFamilies, GptOssDoesNotRoundTheEndsOfYarn) {
  gguf::Metadata keys = keys_of("gpt-oss-20b");
  keys.set("gpt-oss.rope.freq_base", 150000.0F);
  keys.set("gpt-oss.rope.scaling.type", std::string("yarn"));
  keys.set("gpt-oss.rope.scaling.factor", 32.0F);
  keys.set("gpt-oss.rope.scaling.original_context_length", 4096U);
  const RopeConfig rope = describe_model(keys, 512).rope;
  const std::vector<float> frequencies = rope_frequencies(rope, {});
  for (int pair = 0; pair < 32; ++pair) {
    const double share = std::clamp((pair - 8.09) / (17.40 - 8.09), 0.0, 1.0);
    EXPECT_NEAR(frequencies[pair] * std::pow(150000, pair / 32.0), 1 - share + share / 32, 1e-3);
  }
  EXPECT_NEAR(rope_magnitude(rope), 1.34657, 1e-5);
}

// Its `query_pre_attn_scalar` is 168, and its heads have 128 values.
TEST(WindowedFamilies, Gemma3At27BHasAScaleOfItsOwn) {
  const ModelSpec model =
      describe_model(bench::describe({"", "gemma3", 62, 5376, 21504, 32, 16, 128}), 512);
  EXPECT_NEAR(model.layers[0].attention()->query_gain / std::sqrt(128), 1 / std::sqrt(168), 1e-7);
}

TEST(WindowedFamilies, NameTheKeyThatTheyRefuse) {
  const struct {
    std::string key;
    gguf::Value value;
    std::string cause;
  } cases[] = {
      {"attention.sliding_window", 0U, "sliding_window is 0"},
      {"attention.sliding_window_pattern", std::vector<bool>(7), "has 7 flags for 30 layers"},
      {"attention.sliding_window_pattern", 6U, "sliding_window_pattern"},
      {"attention.head_count_kv", std::vector<int32_t>(30, 0), "head_count_kv holds 0"},
      {"attention.head_count_kv", std::vector<int32_t>(30, 3), "cannot share 3 key heads"},
      {"feed_forward_length", std::vector<int32_t>(3, 64), "has 3 values for 30 layers"},
      {"attention.key_length", 384U, "head size 384"},
      {"attention.shared_kv_layers", 26U, "leaves layer 5 no cache"},
      {"attention.shared_kv_layers", 30U, "shared_kv_layers is 30"},
      {"rope.dimension_count_swa", 512U, "dimension_count_swa is 512"},
      {"final_logit_softcapping", -1.0F, "final_logit_softcapping is -1"},
  };
  for (const auto& each : cases) {
    gguf::Metadata keys = keys_of("gemma4-26b-a4b");
    keys.set("gemma4." + each.key, each.value);
    EXPECT_THAT([&] { describe_model(keys, 512); }, test::FailsWith(each.cause));
  }
}

// Layers 3 and 4 read the caches of layers 1 and 2.
TEST(WindowedFamilies, ASplitKeepsLayersThatShareACacheTogether) {
  const test::TinyFile tiny("gemma4", "Q8_0", "shared-cache");
  const DeviceMemory devices[] = {{test::kTestGpu, int64_t{8} << 30},
                                  {{.shares_ram = true}, int64_t{8} << 30}};
  for (int gpu_layers = 1; gpu_layers <= 6; ++gpu_layers) {
    const ModelPlan plan = plan_model(tiny.file(), {.gpu_layers = gpu_layers}, {}, devices);
    EXPECT_EQ(plan.memory.needs.layout.cpu_layers(), gpu_layers >= 5 ? 6 - gpu_layers : 5);
    EXPECT_EQ(plan.notes.size(), gpu_layers > 1 && gpu_layers < 5 ? 1 : 0);
  }
}

// The cache of a Gemma 4 in which every sixth layer is a full one.
struct GemmaCache {
  static constexpr int kTokens = 131072;
  static constexpr int kWindow = 1024;

  int layers, sliding_heads, full_heads;
  CacheType type;

  MemoryNeeds needs() const {
    bench::Shape shape = bench::find_shape("gemma4-26b-a4b");
    shape.layers = layers;
    shape.kv_heads = sliding_heads;
    shape.full_kv_heads = full_heads;
    const ModelSpec model = describe_model(bench::describe(shape), 512);
    return memory_needs(gguf::File::from_memory({}, {}, nullptr), model,
                        {.key_type = type, .value_type = type},
                        DeviceLayout::on_one_device(layers, 512));
  }

  // Of its full layers and one window, with nothing to spare.
  double least_bytes() const {
    const auto head_bytes = [&](int size) {
      const int scales = type == CacheType::kF16 ? 0 : type == CacheType::kQ8_0 ? size / 32 : 1;
      return 2.0 * (size * code_bits(type) / 8.0 + 2 * scales);
    };
    const int full = layers / 6;
    return head_bytes(512) * full * full_heads * kTokens +
           head_bytes(256) * (layers - full) * sliding_heads * kWindow;
  }
};

// These are the 12B, the 26B and the 31B.
TEST(WindowedFamilies, ALongSequenceTakesLittleMoreThanItsFullLayersAndOneWindow) {
  for (const CacheType type : kCacheTypes) {
    for (const GemmaCache& cache :
         {GemmaCache{48, 8, 1, type}, {30, 8, 2, type}, {60, 16, 4, type}}) {
      const StatePlan state = cache.needs().state;
      const int64_t pages = GemmaCache::kTokens / kPageTokens + state.fixed_pages() +
                            state.window.most_pages(GemmaCache::kTokens, 1);
      const double ratio = static_cast<double>(pages * state.page_bytes) / cache.least_bytes();
      EXPECT_GT(ratio, 1);
      EXPECT_LT(ratio, 1.1) << cache.layers << " layers of " << cache_type_name(type);
    }
  }
}

TEST(WindowedFamilies, ThePlanHasRoomForTheWindowAndOneStep) {
  const GemmaCache cache{30, 8, 2, CacheType::kF16};
  const MemoryNeeds needs = cache.needs();
  const DeviceMemory cpu{{.shares_ram = true}, int64_t{64} << 30};
  const auto plan = [&](const MemoryOptions& options) {
    return plan_memory(needs, GemmaCache::kTokens, options, {&cpu, 1});
  };
  EXPECT_EQ(plan({.cache_bytes = std::llround(1.1 * cache.least_bytes())}).context,
            GemmaCache::kTokens);
  // A page holds 2 of the 25 sliding layers, and a step of 512 rows can touch 25 blocks.
  EXPECT_EQ(plan({.context = GemmaCache::kTokens}).least_pages, 2048 + 13 * 25);
  EXPECT_EQ(plan({.context = 512}).least_pages, 8 + 13 * 8);
  EXPECT_EQ(plan({.cache_bytes = (8 + 13 * 8 + 13) * needs.state.page_bytes}).context, 512);
}

}  // namespace
}  // namespace ternd
