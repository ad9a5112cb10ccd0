// Vision towers on the emulated GPU.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/loaded_projector.h"

namespace ternd::test {
namespace {

// Between them, these two have every operation of a tower.
TEST(EmulatedTowers, AgreeWithTheCpuInAnyPieces) {
  for (const char* type : {"qwen3vl_merger", "gemma4v"}) {
    SCOPED_TRACE(type);
    const ProjectorFile file({.type = type, .model_width = 32, .layers = 1, .head_size = 24});
    const auto picture = pattern_picture(100, 70);
    LoadedProjector gpu(file.file, 6, cuda::make_backend(0));
    const std::vector<float> rows = gpu.encode(picture);
    EXPECT_THAT(rows, testing::Pointwise(testing::FloatNear(0.01F),
                                         LoadedProjector(file.file, 6).encode(picture)));
    EXPECT_EQ(gpu.encode(picture, 0), rows);
  }
  emulator::reset();
}

}  // namespace
}  // namespace ternd::test
