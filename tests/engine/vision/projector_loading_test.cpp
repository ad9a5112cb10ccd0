#include <gtest/gtest.h>

#include <cmath>

#include "engine/commands/inspect/model_report.h"
#include "engine/load/memory_budget.h"
#include "tests/support/errors.h"
#include "tests/support/loaded_projector.h"
#include "tests/support/lone_sequence.h"

namespace ternd {
namespace {

using test::FailsWith;
using testing::HasSubstr;

constexpr int64_t kAmpleBytes = int64_t{1} << 34;

// A tiny model, and an edited copy of its projector.
class ProjectorLoading : public testing::Test {
 protected:
  gguf::File edited() const { return gguf::File::from_memory(metadata_, tensors_, nullptr); }

  gguf::Tensor& tensor(std::string_view name) {
    return *std::ranges::find(tensors_, name, &gguf::Tensor::name);
  }

  LoadedModel load(bool is_optional) const {
    const gguf::File file = edited();
    return load_model(model_.file(), {.devices = test::on_cpu(),
                                      .memory = {.context = 128, .cache_tokens = 128},
                                      .projector = {&file, is_optional}});
  }

  // One that was asked for is an error, and one that came with the model is left out.
  void expect_refused(const std::string& cause) {
    EXPECT_THAT([&] { load(false); }, FailsWith(cause));
    const LoadedModel model = load(true);
    EXPECT_FALSE(model.pictures || model.picture_format);
    EXPECT_THAT(model.notes.at(0).text(), HasSubstr(cause));
    metadata_ = projector_.file.metadata();
    tensors_ = projector_.file.tensors();
  }

  // Each device is a part of a budget, so no reserve of the RAM's hides the figures.
  ModelPlan plan(ProjectorOptions options, int64_t gpu_bytes, int64_t ram_bytes) const {
    const DeviceMemory devices[] = {{test::kTestGpu, gpu_bytes, true},
                                    {cpu_device().info, ram_bytes, true}};
    options.file = &projector_.file;
    return plan_model(model_.file(), memory_, {}, devices, options);
  }

  int64_t model_bytes() const {
    const DeviceMemory devices[] = {{test::kTestGpu, kAmpleBytes}, {cpu_device().info, 0}};
    return demand(plan_model(model_.file(), memory_, {}, devices)).at("gpu").least;
  }

  MemoryDemand demand(const ModelPlan& made) const {
    return memory_demand(made, memory_, std::vector<std::string>{"gpu", kRam});
  }

  const test::TinyFile model_{"qwen35", "Q8_0", "pictures"};
  const test::ProjectorFile projector_{{}};
  gguf::Metadata metadata_ = projector_.file.metadata();
  std::vector<gguf::Tensor> tensors_ = projector_.file.tensors();
  MemoryOptions memory_{.context = 1024};
};

TEST_F(ProjectorLoading, AnUnsupportedFileIsRefusedWithTheCause) {
  metadata_.set("clip.projector_type", std::string("pixtral"));
  expect_refused("its type is 'pixtral'; the supported ones are qwen3vl_merger, idefics3");
  metadata_.set("clip.vision.is_deepstack_layers", std::vector{false, true});
  expect_refused("deepstack");
  metadata_.set("clip.has_vision_encoder", false);
  expect_refused("no encoder for pictures");
  metadata_.set("clip.vision.attention.head_count", uint32_t{12});
  expect_refused("a head must be a multiple of 8");
  metadata_ = model_.file().metadata();
  expect_refused("the file's architecture is 'qwen35', but a projector's is 'clip'");
}

TEST_F(ProjectorLoading, ADamagedFileIsRefusedWithTheCause) {
  metadata_.set("clip.vision.image_std", std::vector{0.5F, 0.0F, 0.5F});
  expect_refused("clip.vision.image_std must be three numbers");
  tensor("v.blk.1.ln2.bias").name = "v.pre_ln.bias";
  expect_refused("the tensor v.blk.1.ln2.bias is missing");
  tensors_.push_back(tensor("v.blk.1.ln2.bias"));
  tensors_.back().name = "v.pre_ln.bias";
  expect_refused("the tensor 'v.pre_ln.bias' has no place");
  metadata_.set("clip.vision.feed_forward_length", uint32_t{160});
  expect_refused(
      "v.blk.0.ffn_up.weight has shape [144, 176], but the file's keys imply [144, 160]");
  const std::vector<float> values(144, NAN);
  tensor("v.post_ln.bias").data = std::as_bytes(std::span(values));
  expect_refused("v.post_ln.bias is damaged");
}

TEST_F(ProjectorLoading, AnotherModelsProjectorIsRefused) {
  const test::ProjectorFile wider({.model_width = 512});
  metadata_ = wider.file.metadata();
  tensors_ = wider.file.tensors();
  expect_refused("it is for another model: its rows have 512 values, and this model's have 256");
  const test::ProjectorFile tiled({.type = "idefics3"});
  metadata_ = tiled.file.metadata();
  tensors_ = tiled.file.tensors();
  expect_refused("its type is idefics3, which does not go with qwen35");
  const LoadOptions options{.devices = test::on_cpu(), .projector = {&projector_.file}};
  EXPECT_THAT([&] { load_model(test::TinyFile("qwen35", "Q8_0", "plain").file(), options); },
              FailsWith("this model has no token <|image_pad|>"));
  EXPECT_THAT([&] { load_model(test::TinyFile("bert", "F16", "plain").file(), options); },
              FailsWith("needs a model that generates text"));
  EXPECT_THAT([&] { load_model(projector_.file, {.devices = test::on_cpu()}); },
              FailsWith("the file is a projector; pass it with model.mmproj"));
}

TEST_F(ProjectorLoading, AnAudioEncoderIsPassedOver) {
  for (const char* name : {"a.blk.0.ln1.weight", "mm.a.input_projection.weight"}) {
    tensors_.push_back(tensor("v.post_ln.bias"));
    tensors_.back().name = name;
  }
  EXPECT_NE(load(false).pictures, nullptr);
}

TEST_F(ProjectorLoading, ItTakesOnlyTheRoomThatTheModelLeaves) {
  const ModelPlan roomy = plan({}, kAmpleBytes, kAmpleBytes);
  const int64_t bytes = roomy.projector->weight_bytes + roomy.projector->scratch_bytes;
  EXPECT_EQ(roomy.projector->device, kMainDevice);
  EXPECT_EQ(demand(roomy).at("gpu").least, model_bytes() + bytes);
  EXPECT_EQ(plan({}, model_bytes() + bytes, kAmpleBytes).projector->device, kMainDevice);

  const ModelPlan tight = plan({}, model_bytes() + bytes - 1, kAmpleBytes);
  EXPECT_EQ(tight.projector->device, 1);
  EXPECT_FALSE(tight.memory.needs.layout.is_split());
  EXPECT_EQ(demand(tight).at(kRam).least, bytes);
  EXPECT_THAT(tight.notes.at(0).text(), HasSubstr("so it is on the CPU"));

  const ModelPlan without = plan({.is_optional = true}, model_bytes(), bytes - 1);
  EXPECT_FALSE(without.projector);
  EXPECT_THAT(without.notes.at(0).text(), HasSubstr("the model would not fit with it"));
  EXPECT_THAT([&] { plan({}, model_bytes(), bytes - 1); },
              FailsWith("with its projector, the model does not fit"));
}

TEST_F(ProjectorLoading, ItLeavesTheGpuRatherThanShrinkADefaultContext) {
  memory_.context = 4096;
  const int64_t for_whole_context = model_bytes();
  memory_.context.reset();
  const ModelPlan made = plan({.most_tokens = 16}, for_whole_context, kAmpleBytes);
  EXPECT_EQ(made.memory.context, 4096);
  EXPECT_EQ(made.projector->device, 1);
  EXPECT_LT(
      plan({.on_gpu = true, .most_tokens = 16}, for_whole_context, kAmpleBytes).memory.context,
      4096);
}

TEST_F(ProjectorLoading, OneThatWasNotAskedForDoesNotEatTheContext) {
  memory_.context = 4096;
  const int64_t bytes = model_bytes();
  memory_.context.reset();
  EXPECT_LT(plan({.most_tokens = 16}, bytes, 0).memory.context, 3072);
  EXPECT_FALSE(plan({.is_optional = true, .most_tokens = 16}, bytes, 0).projector);
}

TEST_F(ProjectorLoading, TheOptionsCanKeepItOnTheCpu) {
  EXPECT_EQ(plan({.on_gpu = false}, kAmpleBytes, kAmpleBytes).projector->device, 1);
  memory_.gpu_layers = 0;
  EXPECT_EQ(plan({}, kAmpleBytes, kAmpleBytes).projector->device, 1);
}

TEST(GemmasProjector, GetsAStepThatHoldsAWholePicture) {
  const test::TinyFile model("gemma4", "Q8_0", "pictures");
  const test::ProjectorFile projector({.type = "gemma4v"});
  const DeviceMemory cpu{cpu_device().info, kAmpleBytes};
  const auto step_tokens = [&](int most) {
    return plan_model(model.file(), {}, {}, {&cpu, 1},
                      {.file = &projector.file, .most_tokens = most})
        .memory.needs.layout.step_tokens;
  };
  EXPECT_EQ(step_tokens(1120), 1120);
  EXPECT_THAT([&] { step_tokens(1121); }, FailsWith("may be at most 1120"));
  EXPECT_THAT([&] { step_tokens(2000); }, FailsWith("positions for 4096 patches in a line"));
}

TEST_F(ProjectorLoading, InspectReportsIt) {
  const ModelReport report = inspect_model(projector_.path(), {});
  EXPECT_FALSE(report.problem);
  EXPECT_THAT(to_string(report.projector.value().format.spec()),
              HasSubstr("qwen3vl_merger: 2 layers of width 144, a token for 32 x 32 pixels"));
}

}  // namespace
}  // namespace ternd
