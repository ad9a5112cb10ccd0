#include "engine/load/encoder_plan.h"

#include <gtest/gtest.h>

#include "tests/support/embeddings.h"
#include "tests/support/errors.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

using test::FailsWith;

// Edited copies of a tiny model.
class PooledModelTest : public testing::Test {
 protected:
  void start_from(const char* architecture, const char* variant) {
    tiny_.emplace(architecture, "F16", variant);
    metadata_ = tiny_->file().metadata();
    tensors_ = tiny_->file().tensors();
  }

  gguf::File file() const { return gguf::File::from_memory(metadata_, tensors_, nullptr); }

  auto reading() const {
    return [this] { check_tensors(read_model_spec(file()), file()); };
  }

  void drop_key(std::string_view key) {
    const gguf::Metadata all = std::exchange(metadata_, {});
    for (const auto& [name, value] : all.entries()) {
      if (name != key) metadata_.set(name, value);
    }
  }

  ModelPlan plan(const MemoryOptions& options, int64_t gpu_bytes, int64_t ram_bytes) const {
    const DeviceMemory devices[] = {{test::kTestGpu, gpu_bytes}, {cpu_device().info, ram_bytes}};
    return plan_model(file(), options, {}, devices);
  }

  std::optional<test::TinyFile> tiny_;
  gguf::Metadata metadata_;
  std::vector<gguf::Tensor> tensors_;
};

TEST_F(PooledModelTest, AFileThatStatesNoPoolingGoesByItsHead) {
  start_from("bert", "ranker");
  drop_key("bert.pooling_type");
  EXPECT_EQ(model_kind(read_model_spec(file())), ModelKind::kRanking);
  start_from("bert", "first-token");
  drop_key("bert.pooling_type");
  EXPECT_EQ(read_model_spec(file()).pooling, Pooling::kMean);
}

TEST_F(PooledModelTest, ARankerWithoutItsPoolerIsRefused) {
  start_from("bert", "ranker");
  std::erase_if(tensors_, [](const gguf::Tensor& tensor) {
    return tensor.name == "cls.weight" || tensor.name == "cls.bias";
  });
  EXPECT_THAT(reading(), FailsWith("the ranker lacks its pooler (cls.weight)"));
}

TEST_F(PooledModelTest, WhatCannotBeComputedIsRefused) {
  start_from("bert", "plain");
  metadata_.set("bert.pooling_type", uint32_t{0});
  EXPECT_THAT(reading(), FailsWith("bert.pooling_type is 0"));
  metadata_.set("bert.pooling_type", uint32_t{4});
  EXPECT_THAT(reading(), FailsWith("lacks the tensor cls.weight"));
  metadata_.set("bert.attention.causal", true);
  EXPECT_THAT(reading(), FailsWith("bert.attention.causal is true"));

  start_from("qwen3", "ranker");
  metadata_.set("qwen3.classifier.output_labels", std::vector<std::string>{"no", "yes"});
  EXPECT_THAT(reading(), FailsWith("a classifier with 2 labels"));
  metadata_.set("qwen3.pooling_type", uint32_t{1});
  EXPECT_THAT(reading(), FailsWith("only at its last token"));
  metadata_.set("qwen3.attention.causal", false);
  EXPECT_THAT(reading(), FailsWith("qwen3.attention.causal is false"));
}

TEST_F(PooledModelTest, AnEncoderIsWholeOnOneDevice) {
  constexpr int64_t kPlenty = int64_t{1} << 34;
  start_from("bert", "plain");
  const auto device = [](const ModelPlan& made) {
    return made.memory.needs.layout.stages.at(0).device;
  };
  EXPECT_EQ(device(plan({}, kPlenty, 0)), 0);
  EXPECT_EQ(device(plan({.gpu_layers = 0}, kPlenty, kPlenty)), 1);
  const ModelPlan spilled = plan({}, 1 << 20, kPlenty);
  EXPECT_EQ(device(spilled), 1);
  EXPECT_EQ(spilled.notes.size(), 1);
  EXPECT_EQ(spilled.memory.needs.devices[0].weight_bytes, 0);
  EXPECT_THAT([&] { plan({.gpu_layers = 99}, 1 << 20, kPlenty); }, FailsWith("the GPU's memory"));
  EXPECT_THAT([&] { plan({}, 1 << 20, 1 << 20); }, FailsWith("does not fit in RAM"));
}

TEST_F(PooledModelTest, AnEncoderLeftToTheCpuRunsThere) {
  start_from("bert", "ranker");
  const auto devices = test::on_gpu(test::on_cpu({2}).front().backend);
  const LoadedModel model = load_model(file(), {.devices = devices, .memory = {.gpu_layers = 0}});
  EXPECT_THAT(model.backends, testing::ElementsAre(devices[1].backend.get()));
  const auto inputs = test::inputs_of_lengths({9});
  EXPECT_EQ(test::embed_together(model, inputs),
            test::embed_together(load_model(file(), {.devices = test::on_cpu()}), inputs));
}

TEST_F(PooledModelTest, AnEncodersContextEndsWithItsPositions) {
  start_from("bert", "plain");
  EXPECT_EQ(plan({.context = 100}, INT32_MAX, 0).memory.context, 100);
  const ModelPlan lowered = plan({.context = 4096}, INT32_MAX, 0);
  EXPECT_EQ(lowered.memory.context, 512);
  EXPECT_THAT(lowered.notes.at(0).text(), testing::HasSubstr("lowered to 512"));
}

TEST_F(PooledModelTest, ItNeitherDraftsNorHasADrafter) {
  start_from("qwen3", "embedder");
  const test::TinyFile chat("qwen3", "F16", "plain");
  const gguf::File embedder = file();
  EXPECT_EQ(tiny_->load({.kind = DraftKind::kAuto, .file = &chat.file()}).runner->drafter(),
            nullptr);
  EXPECT_THAT([&] { chat.load({.kind = DraftKind::kAuto, .file = &embedder}); },
              FailsWith("generates no text"));
}

// llama.cpp takes these zeros to mean that the key is unset.
TEST_F(PooledModelTest, ZerosInRopeKeysStandForTheDefaults) {
  start_from("qwen3", "rope-yarn");
  metadata_.set("qwen3.rope.scaling.original_context_length", uint32_t{0});
  metadata_.set("qwen3.rope.scaling.factor", 0.0F);
  const RopeConfig rope = read_model_spec(file()).rope;
  EXPECT_EQ(rope.original_context, 4096);
  EXPECT_EQ(rope.scaling_factor, 1);
}

}  // namespace
}  // namespace ternd
