// Keys that wreck the plain turbo codec do not wreck the calibrated one.

#include "tests/support/faulty_keys.h"

#include <gtest/gtest.h>

#include "engine/commands/perplexity/evaluation.h"
#include "tests/support/devices.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd::test {
namespace {

// Measures one model's turbo3 cache against its f16 cache.
class DivergenceMeter {
 public:
  explicit DivergenceMeter(const gguf::File& model)
      : model_(model),
        key_(perplexity::BaselineKey::of(model, read_model_spec(model).vocabulary, windows_)) {
    perplexity::BaselineWriter writer(folder_ / "baseline", key_);
    evaluate(load(CacheType::kF16, CacheType::kF16, false), windows_, nullptr, &writer);
    writer.commit();
  }

  double plain() const { return divergence(CacheType::kTurbo3, false); }
  double calibrated() const { return divergence(CacheType::kTurbo3, true); }
  double with_precise_keys() const { return divergence(CacheType::kQ8_0, true); }

 private:
  static constexpr int kWindow = 640;  // longer than the calibration text

  LoadedModel load(CacheType keys, CacheType values, bool calibrate) const {
    const MemoryOptions memory{
        .context = kWindow, .key_type = keys, .value_type = values, .cache_tokens = kWindow};
    return load_model(model_,
                      {.devices = test::on_cpu(), .memory = memory, .calibrate = calibrate});
  }

  double divergence(CacheType keys, bool calibrate) const {
    auto baseline = perplexity::BaselineReader::open(folder_ / "baseline", key_).value();
    return evaluate(load(keys, CacheType::kTurbo3, calibrate), windows_, &baseline, nullptr)
        .comparison->divergence.value;
  }

  const gguf::File& model_;
  const perplexity::Windows windows_{random_tokens(kWindow, 1), kWindow};
  const perplexity::BaselineKey key_;
  TemporaryFolder folder_;
};

TinyModel sound_model(std::string_view architecture) {
  TinyModel model = tiny_model(architecture, "F32");
  model.layers = 2;
  model.feed_forward = 256;
  if (model.is_hybrid()) {
    model.head_size = 256;  // of which RoPE turns 64
    model.kv_heads = 1;
    model.heads = 2;
    model.experts = 4;
  }
  return model;
}

class FaultyKeysTest : public testing::TestWithParam<const char*> {};

TEST_P(FaultyKeysTest, WreckThePlainCodecAndNotOurs) {
  const TemporaryFolder folder;
  write_tiny_model(sound_model(GetParam()), folder / "model.gguf");
  const gguf::File sound = gguf::File::open(folder / "model.gguf");
  const DivergenceMeter sound_meter(sound);
  const double usual = sound_meter.calibrated();

  const std::pair<KeyFault, const char*> faults[] = {{KeyFault::kSlowBias, "slow bias"},
                                                     {KeyFault::kMidSpeedBias, "mid-speed bias"},
                                                     {KeyFault::kOutliers, "outliers"}};
  for (const auto& [fault, name] : faults) {
    SCOPED_TRACE(name);
    const gguf::File faulty = with_key_fault(sound, fault);
    const DivergenceMeter meter(faulty);
    // A bias that turns also sharpens attention, so that the values' rounding costs more.
    const double sensitivity = fault == KeyFault::kMidSpeedBias
                                   ? meter.with_precise_keys() / sound_meter.with_precise_keys()
                                   : 1;
    const double calibrated = meter.calibrated();
    EXPECT_LT(calibrated, 1.5 * sensitivity * usual);
    EXPECT_GT(meter.plain(), 4 * calibrated);
  }
}

INSTANTIATE_TEST_SUITE_P(Models, FaultyKeysTest, testing::Values("qwen2", "qwen3", "qwen35moe"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace ternd::test
