#include <gmock/gmock.h>

#include <cmath>

#include "engine/commands/convert/convert.h"
#include "kernels/reference/blocks.h"
#include "tests/engine/commands/convert/source_folder.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using ConvertWeights = SourceFolder;
using ConvertConfig = SourceFolder;

std::vector<float> values_of(const gguf::File& file, const std::string& name) {
  const gguf::Tensor* tensor = file.find_tensor(name);
  if (tensor == nullptr) return {};
  std::vector<float> values(tensor->shape[0] * (tensor->shape.size() == 2 ? tensor->shape[1] : 1));
  reference::dequantize(tensor->type, tensor->data.data(), values);
  return values;
}

std::vector<float> source_rows(const gguf::File& file, const std::string& name) {
  const std::vector<float> values = values_of(file, name);
  std::vector<float> rows;
  for (size_t i = 0; i < values.size(); i += 32) rows.push_back(values[i]);
  return rows;
}

TEST_F(ConvertWeights, KeepsValuesOfEveryTypeShardedOrNot) {
  for (const char* dtype : {"F32", "F16", "BF16"}) {
    for (const int shards : {1, 3}) {
      write_weights(dtype, shards);
      const gguf::File file = convert();
      EXPECT_EQ(file.tensors().size(), 11);
      EXPECT_THAT(file.find_tensor("blk.0.ffn_down.weight")->shape, ElementsAre(40, 32));
      EXPECT_EQ(values_of(file, "blk.0.ffn_down.weight"),
                tensors_["model.layers.0.mlp.down_proj.weight"].values);
      EXPECT_EQ(values_of(file, "output_norm.weight"), tensors_["model.norm.weight"].values);
    }
  }
}

TEST_F(ConvertWeights, InterleavesTheHalvesOfLlamasQueryAndKeyHeads) {
  const gguf::File file = convert();
  std::vector<float> rows = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
  EXPECT_EQ(source_rows(file, "blk.0.attn_k.weight"), rows);
  for (int i = 0; i < 16; ++i) rows.push_back(rows[i] + 16);
  EXPECT_EQ(source_rows(file, "blk.0.attn_q.weight"), rows);
  EXPECT_TRUE(std::ranges::is_sorted(source_rows(file, "blk.0.attn_v.weight")));
}

TEST_F(ConvertWeights, Qwen2KeepsItsRowsAndHasBiases) {
  patch("config.json", R"("model_type": "qwen2")");
  expect_refused("'model.layers.0.self_attn.q_proj.bias' is missing");
  add_tensor("model.layers.0.self_attn.q_proj.bias", {32});
  add_tensor("model.layers.0.self_attn.k_proj.bias", {16});
  add_tensor("model.layers.0.self_attn.v_proj.bias", {16});
  write_weights();
  const gguf::File file = convert();
  EXPECT_EQ(values_of(file, "blk.0.attn_q.weight"),
            tensors_["model.layers.0.self_attn.q_proj.weight"].values);
  EXPECT_EQ(values_of(file, "blk.0.attn_k.bias").size(), 16);
}

TEST_F(ConvertWeights, Qwen3HasHeadNorms) {
  patch("config.json", R"("model_type": "qwen3")");
  add_tensor("model.layers.0.self_attn.q_norm.weight", {16});
  add_tensor("model.layers.0.self_attn.k_norm.weight", {16});
  write_weights();
  const gguf::File file = convert();
  EXPECT_EQ(values_of(file, "blk.0.attn_k_norm.weight").size(), 16);
  EXPECT_EQ(file.metadata().integer("qwen3.attention.key_length"), 16);
}

TEST_F(ConvertWeights, OnlyAnUntiedHeadIsWritten) {
  expect_refused_with("config.json", R"("tie_word_embeddings": false)", "'lm_head.weight' is miss");
  add_tensor("lm_head.weight", {12, 32});
  write_weights();
  EXPECT_EQ(convert().find_tensor("output.weight"), nullptr);
  patch("config.json", R"("tie_word_embeddings": false)");
  EXPECT_EQ(values_of(convert(), "output.weight"), tensors_["lm_head.weight"].values);
}

TEST_F(ConvertWeights, Q8_0RoundsHalvesAwayFromZeroAndSparesWhatItCannotHold) {
  std::vector<float>& values = tensors_["model.embed_tokens.weight"].values;
  std::fill(values.begin(), values.end(), 0);
  std::ranges::copy(std::vector<float>{-254, 1, -1, 5, 0.99F, 100}, values.begin());
  write_weights();
  const gguf::File file = convert(WeightType::kQ8_0);
  std::ranges::copy(std::vector<float>{-254, 2, -2, 6, 0, 100}, values.begin());
  EXPECT_EQ(values_of(file, "token_embd.weight"), values);
  EXPECT_EQ(file.find_tensor("token_embd.weight")->type, WeightType::kQ8_0);
  EXPECT_EQ(file.find_tensor("blk.0.ffn_down.weight")->type, WeightType::kF16);
  EXPECT_EQ(file.find_tensor("output_norm.weight")->type, WeightType::kF32);
}

TEST_F(ConvertWeights, ALargeTensorPassesInSlicesWithProgress) {
  patch("config.json", R"("vocab_size": 40000)");
  add_tensor("model.embed_tokens.weight", {40000, 32});
  write_weights();
  std::vector<double> fractions;
  convert_model(source_.path(), WeightType::kF16, target_ / "model.gguf",
                [&](double fraction) { fractions.push_back(fraction); });
  EXPECT_GT(fractions.size(), tensors_.size());
  EXPECT_TRUE(std::ranges::is_sorted(fractions));
  EXPECT_EQ(fractions.back(), 1);
  const auto rows = source_rows(gguf::File::open(target_ / "model.gguf"), "token_embd.weight");
  ASSERT_EQ(rows.size(), 40000);
  for (int row = 0; row < 40000; row += 32) ASSERT_EQ(rows[row], row);
}

TEST_F(ConvertWeights, RefusesValuesThatItCannotStore) {
  for (const float value : {NAN, -INFINITY, 1e8F}) {
    tensors_["model.layers.0.mlp.up_proj.weight"].values[70] = value;
    write_weights();
    expect_refused("row 2 of tensor 'model.layers.0.mlp.up_proj.weight'", WeightType::kF16);
    expect_refused("row 2 of tensor 'model.layers.0.mlp.up_proj.weight'", WeightType::kQ8_0);
  }
  expect_refused("not to Q4_K", WeightType::kQ4_K);
}

TEST_F(ConvertWeights, RefusesTensorsThatDisagreeWithTheConfig) {
  expect_refused_with("config.json", R"("vocab_size": 13)", "[12, 32], but config.json implies");
  add_tensor("model.layers.0.self_attn.rotary_emb.inv_freq", {8});
  add_tensor("score.weight", {2, 32});
  write_weights();
  expect_refused("'score.weight' has no place");
}

TEST_F(ConvertWeights, RefusesDamagedSafetensors) {
  const auto expect = [&](const std::string& entry, const std::string& message) {
    write_safetensors(
        R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}, "b": {)" + entry + "}}",
        16);
    expect_refused(message);
  };
  expect(R"("dtype": "I8", "shape": [8], "data_offsets": [8, 16])", "b.dtype is 'I8'");
  expect(R"("dtype": "F32", "data_offsets": [8, 12])", "b.shape is missing");
  expect(R"("dtype": "F32", "shape": [-2], "data_offsets": [8, 16])", "b.shape[0] must be");
  expect(R"("dtype": "F32", "shape": [4294967296, 4294967296])", "b.shape[1] must be");
  expect(R"("dtype": "F32", "shape": [2], "data_offsets": [8])", "must be two numbers");
  expect(R"("dtype": "F32", "shape": [2], "data_offsets": [16, 8])", "b.data_offsets[1]");
  expect(R"("dtype": "F32", "shape": [1], "data_offsets": [8, 16])", "its shape takes 4");
  expect(R"("dtype": "F32", "shape": [2], "data_offsets": [12, 20])", "truncated");
  expect(R"("dtype": "F32", "shape": [2], "data_offsets": [4, 12])", "'a' and 'b' overlap");
  expect(",", "invalid JSON");

  const std::filesystem::path path = source_ / "model.safetensors";
  resize_file(path, 20);
  expect_refused("truncated within its header");
  write_file(path, "<html>Not found</html>");
  expect_refused("not a safetensors file");
  write_file(path, "version https://git-lfs.github.com/spec/v1\n");
  expect_refused("Git LFS pointer");
  remove(path);
  expect_refused("has neither model.safetensors nor");
}

TEST_F(ConvertWeights, RefusesADamagedIndex) {
  write_weights("F32", 2);
  const std::string index = "model.safetensors.index.json";
  expect_refused_with(index, R"("weight_map": {"x": "../0.safetensors"})", "in the same folder");
  expect_refused_with(index, R"("weight_map": {"x": "0.safetensors"})", "lacks tensor 'x'");
  remove(source_ / "1.safetensors");
  expect_refused("1.safetensors: No such file");
  copy(source_ / "0.safetensors", source_ / "1.safetensors");
  expect_refused("in another shard too");
}

TEST_F(ConvertWeights, NeverOverwritesItsSource) {
  EXPECT_THAT(
      [&] { convert_model(source_.path(), WeightType::kF16, source_ / "model.safetensors", {}); },
      FailsWith("no name for a GGUF file"));
}

TEST_F(ConvertConfig, ReadsYarnInBothForms) {
  for (const char* form :
       {R"("rope_theta": 5e5, "rope_scaling": {"type": "yarn", "factor": 4.0})",
        R"("rope_theta": null, "rope_scaling": null, "rope_parameters": {"rope_type": "yarn",
           "rope_theta": 5e5, "factor": 4, "original_max_position_embeddings": 128})"}) {
    patch("config.json", form);
    const gguf::Metadata metadata = convert().metadata();
    EXPECT_EQ(metadata.real("llama.rope.freq_base"), 5e5);
    EXPECT_EQ(metadata.string("llama.rope.scaling.type"), "yarn");
    EXPECT_EQ(metadata.real("llama.rope.scaling.factor"), 4);
    EXPECT_EQ(metadata.integer("llama.rope.scaling.original_context_length"), 128);
    EXPECT_EQ(metadata.integer("llama.context_length"), 512);
  }
}

TEST_F(ConvertConfig, ReadsLinearScaling) {
  patch("config.json", R"("rope_scaling": {"rope_type": "linear", "factor": 2})");
  const gguf::Metadata metadata = convert().metadata();
  EXPECT_EQ(metadata.string("llama.rope.scaling.type"), "linear");
  EXPECT_EQ(metadata.real("llama.rope.scaling.factor"), 2);
  EXPECT_EQ(metadata.real("llama.rope.freq_base"), 10000);
}

TEST_F(ConvertConfig, TurnsLlama3ScalingIntoDivisors) {
  patch("config.json", R"("rope_theta": 500000, "rope_scaling": {"rope_type": "llama3",
    "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
    "original_max_position_embeddings": 8192})");
  // Transformers' plain frequencies over its scaled ones.
  EXPECT_THAT(values_of(convert(), "rope_freqs.weight"),
              ElementsAre(1, 1, 1, 1, testing::FloatNear(2.69453F, 1e-5F), 8, 8, 8));
}

TEST_F(ConvertConfig, RefusesWhatLoadingWouldRefuse) {
  expect_refused_with("config.json", R"("rms_norm_eps": 0)", "layer_norm_rms_epsilon is 0");
}

TEST_F(ConvertConfig, NamesWhatIsDamagedOrUnsupported) {
  const auto expect = [&](const std::string& members, const std::string& message) {
    expect_refused_with("config.json", members, "config.json: " + message);
  };
  expect(R"("model_type": "gemma")", "model_type is 'gemma'");
  expect(R"("hidden_size": null)", "hidden_size is missing");
  expect(R"("num_hidden_layers": 1000000000000)", "num_hidden_layers must be an integer");
  expect(R"("num_attention_heads": 0)", "num_attention_heads must be an integer");
  expect(R"("num_attention_heads": 3, "num_key_value_heads": 2)", "num_key_value_heads must div");
  expect(R"("head_dim": 15)", "head_dim comes to 15");
  expect(R"("head_dim": 100)", "head_dim comes to 100, but ternd runs only multiples of 16");
  expect(R"("head_dim": 272)", "head_dim comes to 272");
  expect(R"("hidden_act": "gelu")", "hidden_act is 'gelu'");
  expect(R"("use_sliding_window": true)", "use_sliding_window is true");
  expect(R"("quantization_config": {})", "quantization_config is set");
  expect(R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is below 1");
  expect(R"("rope_scaling": {"type": "dynamic"})", "rope_scaling.type is 'dynamic'");
  expect(R"("rope_scaling": {"type": "yarn"})", "rope_scaling.factor is missing");
  expect(R"("rope_scaling": 2)", "rope_scaling must be an object");
}

}  // namespace
}  // namespace ternd::test
