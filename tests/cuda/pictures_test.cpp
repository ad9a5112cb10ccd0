// Vision towers, and a picture's rows in a text model, on the emulated GPU.

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/loaded_projector.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

class EmulatedPictures : public testing::Test {
 protected:
  EmulatedPictures() {
    emulator::settings().order = emulator::Order::kShuffled;
    emulator::settings().hides_memory = true;
  }
  void TearDown() override { emulator::reset(); }

  static void expect_like_cpu(const std::vector<float>& gpu, const std::vector<float>& cpu) {
    ASSERT_EQ(gpu.size(), cpu.size());
    double error = 0;
    double energy = 0;
    for (size_t i = 0; i < cpu.size(); ++i) {
      error += std::pow(double{gpu[i]} - cpu[i], 2);
      energy += std::pow(double{cpu[i]}, 2);
    }
    EXPECT_LT(std::sqrt(error / energy), 0.003);  // attention rounds its operands to f16
  }

  // After a picture of 3 lines of 6 rows, which crosses the end of a page.
  static std::vector<float> logits_after_picture(const TinyFile& tiny,
                                                 const std::vector<OpenDevice>& devices) {
    constexpr int kLength = 76;
    const MediaSpan span{.first = 55, .rows = 18, .columns = 6};
    const LoadedModel model = load_model(
        tiny.file(),
        {.devices = devices, .memory = {.context = 128, .cache_tokens = 128}, .rehearse = false});
    const std::vector<Token> tokens = parity_prompt(kLength);
    const LonePages pages(model.runner->limits(), kLength);
    std::vector<float> rows(static_cast<size_t>(span.rows) * model.spec.width);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<float>(i * i % 101) / 32 - 1.5F;
    std::vector<float> logits(model.spec.vocabulary);
    const SampleRequest sample{.logits = logits};
    Position first = 0;
    for (const Position end : {span.first, span.end(), kLength}) {
      Segment segment = pages.segment(first, std::span(tokens).subspan(first, end - first));
      segment.media = {&span, 1};
      if (first == span.first) segment.media_rows = rows;
      if (end == kLength) segment.samples = {&sample, 1};
      const StepPlan plan{.segments = {segment}};
      model.runner->submit(plan);
      model.runner->collect();
      first = end;
    }
    return logits;
  }
};

TEST_F(EmulatedPictures, EveryTowerMatchesTheCpuAndHasTheSameBitsInPieces) {
  for (const std::string_view type : kProjectorTypes) {
    SCOPED_TRACE(type);
    TinyProjector tiny = tiny_projector(type, "F16");
    tiny.layers = 1;
    const ProjectorFile file(tiny);
    const auto picture = pattern_picture(100, 70);
    LoadedProjector gpu(file.file, 20, cuda::make_backend(0));
    const std::vector<float> whole = gpu.encode(picture);
    expect_like_cpu(whole, LoadedProjector(file.file, 20).encode(picture));
    EXPECT_EQ(gpu.encode(picture, 0), whole);
  }
}

// Qwen turns a picture's rows by their places in its grid, and Gemma lets them see one another.
TEST_F(EmulatedPictures, ATextModelReadsAPicturesRowsAsTheCpuDoes) {
  for (const char* architecture : {"qwen35", "gemma3"}) {
    SCOPED_TRACE(architecture);
    const TinyFile tiny(architecture, "F32", "pictures");
    expect_like_cpu(logits_after_picture(tiny, on_gpu(cuda::make_backend(0))),
                    logits_after_picture(tiny, on_cpu()));
  }
}

}  // namespace
}  // namespace ternd::test
