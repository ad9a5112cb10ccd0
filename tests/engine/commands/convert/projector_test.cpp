#include <gmock/gmock.h>

#include "engine/commands/convert/convert.h"
#include "engine/load/projector_plan.h"
#include "tests/engine/commands/convert/source_folder.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

// The folder's model becomes the text model of a SmolVLM, whose tower has one layer.
class ConvertProjector : public SourceFolder {
 protected:
  ConvertProjector() {
    write_file(source_ / "config.json", R"({"model_type": "idefics3", "scale_factor": 2,
      "vision_config": {"hidden_size": 16, "intermediate_size": 48, "num_hidden_layers": 1,
                        "num_attention_heads": 2, "patch_size": 4, "image_size": 8},
      "text_config": )" + read_file(source_ / "config.json") +
                                            "}");
    patch("preprocessor_config.json",
          R"("size": {"longest_edge": 24}, "image_std": [1, 0.5, 0.25])");
    patch("chat_template.json", R"("chat_template": "with pictures")");
    for (auto& [name, weights] : std::exchange(tensors_, {})) {
      tensors_["model.text_" + name] = std::move(weights);
    }
    add_tensor("model.connector.modality_projection.proj.weight", {32, 64});
    add_tensor(kTower + "embeddings.position_embedding.weight", {4, 16});
    add_biased("embeddings.patch_embedding", {16, 48});
    tensors_[kTower + "embeddings.patch_embedding.weight"].shape = {16, 3, 4, 4};
    add_biased("post_layernorm", {16});
    const std::string layer = "encoder.layers.0.";
    for (const char* name : {"layer_norm1", "layer_norm2"}) add_biased(layer + name, {16});
    for (const char* name : {"q_proj", "k_proj", "v_proj", "out_proj"}) {
      add_biased(layer + "self_attn." + name, {16, 16});
    }
    add_biased(layer + "mlp.fc1", {48, 16});
    add_biased(layer + "mlp.fc2", {16, 48});
    write_weights();
  }

  void add_biased(const std::string& name, const std::vector<int64_t>& shape) {
    add_tensor(kTower + name + ".weight", shape);
    add_tensor(kTower + name + ".bias", {shape[0]});
  }

  gguf::File projector() const {
    convert_projector(source_.path(), target_ / "mmproj.gguf", {});
    return gguf::File::open(target_ / "mmproj.gguf");
  }

  const std::string kTower = "model.vision_model.";
};

TEST_F(ConvertProjector, GivesAModelAndAProjector) {
  EXPECT_TRUE(has_projector(source_.path()));
  const gguf::File model = convert();
  EXPECT_EQ(model.tensors().size(), 11);
  EXPECT_EQ(model.metadata().string("general.architecture"), "llama");
  EXPECT_EQ(model.metadata().string("tokenizer.chat_template"), "with pictures");

  const gguf::File file = projector();
  const ProjectorSpec spec = plan_projector({&file}).format.spec();
  EXPECT_EQ(spec.model_width, 32);
  EXPECT_EQ(spec.tiled_side, 24);
  EXPECT_THAT(spec.deviations, testing::ElementsAre(1, 0.5, 0.25));
  EXPECT_THAT(file.find_tensor("v.blk.0.ffn_up.weight")->shape, testing::ElementsAre(16, 48));
}

TEST_F(ConvertProjector, RefusesWhatItCannotFollow) {
  const auto converting = [this] { projector(); };
  add_tensor(kTower + "head.probe", {16});
  write_weights();
  EXPECT_THAT(converting, FailsWith("'model.vision_model.head.probe' has no place"));
  tensors_.erase(kTower + "post_layernorm.bias");
  write_weights();
  EXPECT_THAT(converting, FailsWith("'model.vision_model.post_layernorm.bias' is missing"));
  patch("preprocessor_config.json", R"("do_normalize": false)");
  EXPECT_THAT(converting, FailsWith("do_normalize must be true"));
  patch("config.json", R"("model_type": "llama")");
  EXPECT_FALSE(has_projector(source_.path()));
  EXPECT_THAT(converting, FailsWith("model_type must be idefics3 or smolvlm"));
  EXPECT_FALSE(std::filesystem::exists(target_ / "mmproj.gguf"));
}

}  // namespace
}  // namespace ternd::test
