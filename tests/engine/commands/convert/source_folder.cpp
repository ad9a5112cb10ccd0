#include "tests/engine/commands/convert/source_folder.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "engine/commands/convert/convert.h"
#include "kernels/half.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

namespace json = boost::json;

template <typename T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string encode(float value, const std::string& dtype) {
  if (dtype == "F16") return raw(float_to_half(value));
  return dtype == "BF16" ? raw(value).substr(2) : raw(value);
}

std::string safetensors(const std::string& header, const std::string& data) {
  return raw<uint64_t>(header.size()) + header + data;
}

}  // namespace

SourceFolder::SourceFolder() {
  write_file(source_ / "config.json", R"({
    "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 40,
    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16, "vocab_size": 12,
    "max_position_embeddings": 128, "rms_norm_eps": 1e-5, "tie_word_embeddings": true})");
  write_file(source_ / "tokenizer.json", R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "added_tokens": [{"id": 5, "content": "<s>", "special": true},
                     {"id": 6, "content": "<think>", "special": false},
                     {"id": 7, "content": "<|im_end|>", "special": false}],
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4},
              "merges": ["a b", "Ġ ab"]}})");
  add_tensor("model.embed_tokens.weight", {12, 32});
  add_tensor("model.norm.weight", {32});
  const std::map<std::string, std::vector<int64_t>> layer = {
      {"input_layernorm", {32}},      {"post_attention_layernorm", {32}},
      {"self_attn.q_proj", {32, 32}}, {"self_attn.k_proj", {16, 32}},
      {"self_attn.v_proj", {16, 32}}, {"self_attn.o_proj", {32, 32}},
      {"mlp.gate_proj", {40, 32}},    {"mlp.up_proj", {40, 32}},
      {"mlp.down_proj", {32, 40}}};
  for (const auto& [name, shape] : layer) add_tensor("model.layers.0." + name + ".weight", shape);
  write_weights();
}

void SourceFolder::add_tensor(const std::string& name, const std::vector<int64_t>& shape) {
  Weights& weights = tensors_[name] = {shape, {}};
  for (int64_t row = 0; row < (shape.size() == 2 ? shape[0] : 1); ++row) {
    for (int64_t column = 0; column < shape.back(); ++column) {
      weights.values.push_back(static_cast<float>(row) + static_cast<float>(column % 4) / 4);
    }
  }
}

void SourceFolder::write_weights(const std::string& dtype, int shards) const {
  std::filesystem::remove(source_ / "model.safetensors");
  json::object weight_map;
  for (int shard = 0; shard < shards; ++shard) {
    const std::string file =
        shards == 1 ? "model.safetensors" : fmt::format("{}.safetensors", shard);
    json::object header;
    header["__metadata__"].emplace_object()["format"] = "pt";
    std::string data;
    int index = 0;
    for (const auto& [name, weights] : tensors_) {
      if (index++ % shards != shard) continue;
      const size_t begin = data.size();
      for (const float value : weights.values) data += encode(value, dtype);
      header[name] = {{"dtype", dtype},
                      {"shape", json::array(weights.shape.begin(), weights.shape.end())},
                      {"data_offsets", {begin, data.size()}}};
      weight_map[name] = file;
    }
    write_file(source_ / file, safetensors(json::serialize(header), data));
  }
  if (shards == 1) return;
  write_file(source_ / "model.safetensors.index.json",
             json::serialize(json::object{{"weight_map", weight_map}}));
}

void SourceFolder::write_safetensors(const std::string& header, size_t data_bytes) const {
  write_file(source_ / "model.safetensors", safetensors(header, std::string(data_bytes, '\0')));
}

void SourceFolder::patch(const std::string& file, const std::string& members) const {
  const std::filesystem::path path = source_ / file;
  json::value document = json::parse(exists(path) ? read_file(path) : "{}");
  const json::value changes = json::parse("{" + members + "}");
  for (const auto& member : changes.as_object()) {
    document.as_object()[member.key()] = member.value();
  }
  write_file(path, json::serialize(document));
}

gguf::File SourceFolder::convert(WeightType type) const {
  convert_model(source_.path(), type, target_ / "model.gguf", {});
  return gguf::File::open(target_ / "model.gguf");
}

void SourceFolder::expect_refused(const std::string& message, WeightType type) const {
  const TemporaryFolder target;
  EXPECT_THAT([&] { convert_model(source_.path(), type, target / "model.gguf", {}); },
              FailsWith(message));
  EXPECT_TRUE(is_empty(target.path()));
}

void SourceFolder::expect_refused_with(const std::string& file, const std::string& members,
                                       const std::string& message) const {
  const std::string before = read_file(source_ / file);
  patch(file, members);
  expect_refused(message);
  write_file(source_ / file, before);
}

}  // namespace ternd::test
