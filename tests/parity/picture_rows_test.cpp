// What the text models make of a picture's rows. tests/tools/make_picture_rows_fixture.py remakes
// the fixture.

#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

// Reads the fixture's prompt, in steps that overlap one picture at most.
class PicturedPrompt {
 public:
  static constexpr int kLength = 135;
  static constexpr int kScoredRows = 4;

  struct Steps {
    int rows = kLength;  // at most, unless they are a picture's that must go together
    int layers = 0;      // of such a picture at a time, with another sequence's steps between
    bool knows_grids = true;
  };

  static LoadedModel load(const TinyFile& tiny, CacheType cache,
                          std::optional<int> gpu_layers = {}) {
    const MemoryOptions memory{.context = kLength,
                               .key_type = cache,
                               .value_type = cache,
                               .cache_tokens = 4 * kLength,
                               .slots = 2,
                               .gpu_layers = gpu_layers};
    const auto devices =
        gpu_layers ? on_gpu(cpu::make_backend(cpu::fastest_kernels(), 1)) : on_cpu();
    return load_model(tiny.file(), {.devices = devices, .memory = memory});
  }

  explicit PicturedPrompt(const LoadedModel& model)
      : runner_(*model.runner), width_(model.spec.width) {}

  // Of the last rows.
  std::vector<float> logits(const Steps& steps) {
    if (!steps.knows_grids) {
      for (MediaSpan& span : spans_) span.columns = span.rows;
    }
    constexpr Position kEnd = kLength - kScoredRows;
    for (Position first = 0; first < kEnd;) first = read_some(first, kEnd, steps);

    const size_t vocabulary = runner_.limits().vocabulary;
    std::vector<float> all(kScoredRows * vocabulary);
    std::vector<SampleRequest> samples;
    for (int row = 0; row < kScoredRows; ++row) {
      samples.push_back({.logits = std::span(all).subspan(row * vocabulary, vocabulary)});
    }
    Segment last = segment(kEnd, kLength);
    last.samples = samples;
    run(last);
    return all;
  }

 private:
  Segment segment(Position first, Position end) const {
    Segment rows = pages_.segment(first, std::span(tokens_).subspan(first, end - first));
    rows.media = spans_;
    return rows;
  }

  void run(const Segment& rows) {
    const StepPlan plan{.segments = {rows}};
    runner_.submit(plan);
    runner_.collect();
  }

  std::vector<float> picture_rows(Position first, Position end) const {
    std::vector<float> values;
    for (int i = first; i < end; ++i) {
      for (int k = 0; k < width_; ++k) {
        values.push_back(static_cast<float>((31 * i * i + 17 * k * k + i * k) % 101) / 32 - 1.5F);
      }
    }
    return values;
  }

  // Returns where it got to.
  Position read_some(Position first, Position end, const Steps& steps) {
    const RunnerLimits& limits = runner_.limits();
    const auto span = std::ranges::upper_bound(spans_, first, {}, &MediaSpan::end);
    end = std::min(end, first + steps.rows);
    if (span == spans_.end()) {
      run(segment(first, end));
      return end;
    }
    end = std::min(end, span->end());
    if (limits.joins_media) end = first < span->first ? std::min(end, span->first) : span->end();
    std::vector<float> values = picture_rows(std::max(first, span->first), end);
    Segment rows = segment(first, end);
    rows.media_rows = values;
    if (!limits.joins_media || values.empty() || steps.layers == 0) {
      run(rows);
      return end;
    }
    std::vector<PageId> last_pages(limits.pages);
    std::iota(last_pages.rbegin(), last_pages.rend(), 0);
    const LonePages neighbour(limits, kLength, last_pages);
    for (; rows.first_layer < limits.layers; rows.first_layer += rows.layers) {
      rows.layers = std::min(steps.layers, limits.layers - rows.first_layer);
      run(rows);
      run(neighbour.segment(0, std::span(tokens_).first(70)));
    }
    return end;
  }

  Runner& runner_;
  int width_;
  std::vector<Token> tokens_ = parity_prompt(kLength);
  std::vector<MediaSpan> spans_{{.first = 3, .rows = 18, .columns = 6},
                                {.first = 70, .rows = 60, .columns = 5}};
  LonePages pages_{runner_.limits(), kLength};
};

class PictureRowsTest : public testing::TestWithParam<int> {
 protected:
  static constexpr double kBound = 0.004;  // for an f16 cache

  double mean_difference(const std::vector<float>& logits) const {
    constexpr int kStride = 16;
    const auto wanted = boost::json::value_to<std::vector<double>>(entry_.at("logits"));
    double sum = 0;
    for (size_t i = 0; i < wanted.size(); ++i) sum += std::abs(logits.at(i * kStride) - wanted[i]);
    return sum / static_cast<double>(wanted.size());
  }

  const boost::json::value entry_ =
      boost::json::parse(read_file(fixture_path("parity") / "picture_rows.json")).at(GetParam());
  const TinyFile tiny_{entry_.at("architecture").as_string(), "F32",
                       entry_.at("variant").as_string()};
};

TEST_P(PictureRowsTest, LogitsAgreeWithNumPy) {
  ASSERT_EQ(file_crc32(tiny_.path()), entry_.at("crc32").to_number<uint32_t>())
      << "the model has changed: remake the fixture";
  const LoadedModel model = PicturedPrompt::load(tiny_, CacheType::kF16);
  EXPECT_LE(mean_difference(PicturedPrompt(model).logits({})), kBound);
  if (!model.spec.rope.follows_grids()) return;
  EXPECT_GT(mean_difference(PicturedPrompt(model).logits({.knows_grids = false})), 10 * kBound);
}

TEST_P(PictureRowsTest, NoCutByRowsLayersOrStagesChangesABit) {
  for (const CacheType cache : {CacheType::kF16, CacheType::kTurbo3}) {
    const auto logits = [&](const PicturedPrompt::Steps& steps, std::optional<int> gpu_layers) {
      return PicturedPrompt(PicturedPrompt::load(tiny_, cache, gpu_layers)).logits(steps);
    };
    const std::vector<float> whole = logits({}, {});
    EXPECT_TRUE(logits({.rows = 7, .layers = 1}, {}) == whole);
    EXPECT_TRUE(logits({.rows = 32, .layers = 2}, 3) == whole);
  }
}

INSTANTIATE_TEST_SUITE_P(Models, PictureRowsTest, testing::Range(0, 4));

}  // namespace
}  // namespace ternd::test
