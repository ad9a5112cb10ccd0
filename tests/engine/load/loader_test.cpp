#include "engine/load/loader.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "engine/gguf/writer.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd {
namespace {

using test::FailsWith;

// Loads edited copies of a tiny model.
class LoaderTest : public testing::Test {
 protected:
  static gguf::File write_original(const std::filesystem::path& path) {
    test::write_tiny_model({.layers = 1}, path);
    return gguf::File::open(path);
  }

  LoadedModel load(const LoadOptions& options = {.devices = test::on_cpu()}) const {
    std::vector<gguf::TensorDeclaration> declarations;
    for (const gguf::Tensor& tensor : tensors_)
      declarations.push_back({tensor.name, tensor.type, tensor.shape});
    gguf::Writer writer(folder_ / "edited.gguf", metadata_, declarations);
    for (const gguf::Tensor& tensor : tensors_) writer.write(tensor.data);
    writer.commit();
    return load_model(gguf::File::open(folder_ / "edited.gguf"), options);
  }

  auto loading() const {
    return [this] { load(); };
  }

  std::vector<gguf::Tensor>::iterator tensor(std::string_view name) {
    return std::find_if(tensors_.begin(), tensors_.end(),
                        [&](const gguf::Tensor& t) { return t.name == name; });
  }

  const test::TemporaryFolder folder_;
  const gguf::File original_ = write_original(folder_ / "original.gguf");
  gguf::Metadata metadata_ = original_.metadata();
  std::vector<gguf::Tensor> tensors_ = original_.tensors();
};

TEST_F(LoaderTest, ReportsItsLimitsAndProgress) {
  std::vector<double> fractions;
  const LoadedModel model = load({.devices = test::on_cpu({3}),
                                  .memory = {.context = 200, .cache_tokens = 320},
                                  .on_progress = [&](double done) { fractions.push_back(done); }});
  EXPECT_EQ(model.runner->limits().context, 200);
  EXPECT_EQ(model.runner->limits().pages, 5);
  // Keys and values of 2 heads by 64 halves, in one layer.
  EXPECT_EQ(model.memory.needs.state.page_bytes, kPageTokens * 2 * 2 * 64 * 2);
  EXPECT_THAT(model.device, testing::HasSubstr("3 threads"));
  EXPECT_TRUE(std::is_sorted(fractions.begin(), fractions.end()));
  EXPECT_DOUBLE_EQ(fractions.back(), 1);
}

TEST_F(LoaderTest, NamesTheKeyThatItRefuses) {
  const struct {
    std::string key;
    gguf::Value value;
    std::string cause;
  } cases[] = {
      {"general.architecture", std::string("gemma2"), "'gemma2' is not supported"},
      {"llama.block_count", 0U, "llama.block_count is 0"},
      {"llama.block_count", 2U, "lacks the tensor blk.1."},
      {"llama.embedding_length", int64_t{1} << 40, "llama.embedding_length is 1099511627776"},
      {"llama.feed_forward_length", 768U,
       "has the shape [256, 512], but the model's keys call for [256, 768]"},
      {"llama.attention.head_count_kv", 3U, "cannot share 3 key heads"},
      {"llama.attention.key_length", 100U, "head size 100"},
      {"llama.attention.value_length", 32U, "different lengths"},
      {"llama.attention.layer_norm_rms_epsilon", NAN, "layer_norm_rms_epsilon is nan"},
      {"llama.rope.dimension_count", 66U, "dimension_count is 66"},
      {"llama.rope.dimension_count", 33U, "dimension_count is odd"},
      {"llama.rope.scaling.type", std::string("longrope"), "'longrope' is not supported"},
      {"llama.expert_count", 8U, "mixture of experts"},
      {"prism.hadamard.version", 7U, "prism.hadamard.version"},
      {"tokenizer.ggml.tokens", std::vector<std::string>{"a"}, "has 1 tokens"},
  };
  for (const auto& [key, value, cause] : cases) {
    metadata_ = original_.metadata();
    metadata_.set(key, value);
    EXPECT_THAT(loading(), FailsWith(cause));
  }
}

TEST_F(LoaderTest, RefusesATensorThatItWouldIgnore) {
  tensors_.push_back(*tensor("output_norm.weight"));
  tensors_.back().name = "blk.0.attn_sinks.weight";
  EXPECT_THAT(loading(), FailsWith("blk.0.attn_sinks.weight is not part of"));
}

TEST_F(LoaderTest, RefusesABiasWhoseMatrixIsAbsent) {
  const std::vector<float> zeros(512);
  tensors_.push_back({"output.bias", WeightType::kF32, {512}, std::as_bytes(std::span(zeros))});
  EXPECT_NO_THROW(load());
  tensors_.erase(tensor("output.weight"));
  EXPECT_THAT(loading(), FailsWith("output.bias is not part of"));
}

TEST_F(LoaderTest, RefusesANormThatIsNotFinite) {
  const std::vector<float> values(256, INFINITY);
  tensor("blk.0.ffn_norm.weight")->data = std::as_bytes(std::span(values));
  EXPECT_THAT(loading(), FailsWith("blk.0.ffn_norm.weight is damaged"));
}

TEST_F(LoaderTest, RefusesWeightsThatAreNotFinite) {
  const auto damaged = tensor("blk.0.ffn_up.weight");
  std::vector<std::byte> bytes(damaged->data.begin(), damaged->data.end());
  std::fill_n(bytes.begin() + 4096, 4096, std::byte{0xff});
  damaged->data = bytes;
  EXPECT_THAT(loading(), FailsWith("blk.0.ffn_up.weight is damaged"));
}

}  // namespace
}  // namespace ternd
