// Embedders and rankers on the emulated GPU.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/cuda/cuda_backend.h"
#include "tests/emulator/control.h"
#include "tests/support/embeddings.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

class EmulatedEmbeddings : public testing::Test {
  void TearDown() override { emulator::reset(); }

 protected:
  static void expect_like_cpu_and_alone(const TinyModel& tiny, float tolerance) {
    const TinyFile file(tiny);
    const auto load = [&](const std::vector<OpenDevice>& devices) {
      return load_model(
          file.file(),
          {.devices = devices, .memory = {.context = 64, .cache_tokens = 256}, .rehearse = false});
    };
    const std::vector<EmbeddingInput> inputs = inputs_of_lengths({1, 35, 6});
    const LoadedModel gpu = load(on_gpu(cuda::make_backend(0)));
    const Vectors got = embed_together(gpu, inputs);
    const Vectors wanted = embed_together(load(on_cpu()), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_THAT(got[i], testing::Pointwise(testing::FloatNear(tolerance), wanted[i])) << i;
    }
    EXPECT_EQ(embed_together(gpu, {inputs[0]}).front(), got[0]);
    EXPECT_EQ(embed_together(gpu, {inputs[2]}).front(), got[2]);
  }
};

TEST_F(EmulatedEmbeddings, AnEncoderPoolsByTheMean) {
  expect_like_cpu_and_alone(tiny_model("bert", "F16", "shallow+shallow"), 0.01F);
}

TEST_F(EmulatedEmbeddings, AnEncoderRanks) {
  expect_like_cpu_and_alone(tiny_model("bert", "F32", "ranker+shallow+shallow"), 0.001F);
}

TEST_F(EmulatedEmbeddings, ACausalModelEmbedsAndRanks) {
  expect_like_cpu_and_alone(tiny_model("qwen3", "F32", "embedder+shallow"), 0.005F);
  expect_like_cpu_and_alone(tiny_model("qwen3", "F32", "ranker+shallow"), 0.02F);
}

TEST_F(EmulatedEmbeddings, TwoCardsGiveTheVectorsOfOne) {
  emulator::settings().more_cards = {{int64_t{2} << 30, 7}};
  const TinyFile file("qwen3", "Q8_0", "embedder");
  const auto embed = [&](const std::vector<OpenDevice>& devices) {
    const LoadedModel model = load_model(
        file.file(),
        {.devices = devices, .memory = {.context = 64, .cache_tokens = 256}, .rehearse = false});
    EXPECT_EQ(model.backends.size(), devices.size() - 1);
    cut_every_step(model);
    return embed_together(model, inputs_of_lengths({1, 9, 2, 6}));
  };
  EXPECT_EQ(embed(on_cards(cuda::make_backend, {1, 2})), embed(on_gpu(cuda::make_backend(0))));
}

}  // namespace
}  // namespace ternd::test
