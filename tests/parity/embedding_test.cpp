// Tiny embedders and rankers against llama.cpp, and against themselves in other batches.
// tests/tools/make_embedding_fixtures.py remakes the fixture.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/value_to.hpp>
#include <cmath>
#include <numeric>

#include "engine/load/input_framer.h"
#include "tests/support/embeddings.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

LoadedModel load_pooled(const TinyFile& file, int threads = 1) {
  return load_model(file.file(), {.devices = on_cpu({threads}),
                                  .memory = {.context = 512, .cache_tokens = 1024}});
}

TEST(EmbeddingParity, AgreesWithLlamaCpp) {
  using boost::json::value_to;
  const auto cases = boost::json::parse(read_file(fixture_path("embeddings/llama_cpp.json")));
  ASSERT_EQ(cases.as_array().size(), 5);
  for (const boost::json::value& entry : cases.as_array()) {
    const auto text = [&](const char* key) { return value_to<std::string>(entry.at(key)); };
    SCOPED_TRACE(text("architecture") + " " + text("type") + " " + text("variant"));
    const TinyFile file(text("architecture"), text("type"), text("variant"));
    ASSERT_EQ(file_crc32(file.path()), value_to<uint32_t>(entry.at("crc32")));
    const LoadedModel model = load_pooled(file);
    const InputFramer framer(model.spec, file.file().metadata(), Tokenizer(file.file().metadata()),
                             512);
    const bool ranks = model.spec.scores > 0;
    std::vector<EmbeddingInput> inputs;
    for (const std::string& each : value_to<std::vector<std::string>>(entry.at("texts"))) {
      inputs.push_back(
          (ranks ? framer.frame(framer.query(text("query")), each) : framer.frame(each)).input);
      inputs.back().second_text_at = 0;  // llama.cpp gives every token the first type
    }
    const Vectors got = embed_together(model, inputs);
    const auto wanted = value_to<Vectors>(entry.at("results"));
    ASSERT_EQ(got.size(), wanted.size());
    for (size_t i = 0; i < got.size(); ++i) {
      // Of a vector's typical value. The rounding is that of 16-bit keys, weights and GELU tables.
      const float squares = std::inner_product(got[i].begin(), got[i].end(), got[i].begin(), 0.0F);
      const float bound = 0.01F * (ranks ? 1 : std::sqrt(squares / model.spec.width));
      EXPECT_THAT(got[i], testing::Pointwise(testing::FloatNear(bound), wanted[i]));
    }
  }
}

TEST(EmbeddingBits, AreTheSameInAnyBatchAndOnAnyThreads) {
  const std::vector<EmbeddingInput> inputs = inputs_of_lengths({1, 70, 5, 17, 100});
  for (const auto& [architecture, type, variant] : {std::tuple{"bert", "F16", "plain"},
                                                    {"bert", "BF16", "first-token"},
                                                    {"bert", "Q8_0", "ranker"},
                                                    {"bert", "mixed", "plain"},
                                                    {"qwen3", "Q8_0", "embedder"},
                                                    {"qwen3", "F16", "ranker"}}) {
    SCOPED_TRACE(std::string(architecture) + " " + type + " " + variant);
    const TinyFile file(architecture, type, variant);
    const Vectors together = embed_together(load_pooled(file, 3), inputs);
    EXPECT_NE(together[0], together[1]);
    const LoadedModel lone = load_pooled(file);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_EQ(embed_together(lone, {inputs[i]}).front(), together[i]) << i;
    }
  }
}

TEST(EmbeddingBits, AreTheSameWhenLanesTakeTurnsLayerByLayer) {
  const LoadedModel model = load_pooled(TinyFile("bert", "F16", "plain"), 2);
  const EncoderLimits& limits = model.encoder->limits();
  const std::vector<EmbeddingInput> batches[] = {inputs_of_lengths({512, 512, 512, 511, 1}),
                                                 inputs_of_lengths({3}),
                                                 inputs_of_lengths({9, 40})};
  ASSERT_EQ(limits.batch_tokens, 2048);
  std::vector<Vectors> results;
  for (const auto& batch : batches) results.emplace_back(batch.size(), std::vector<float>(64));
  for (int layer = 0; layer < limits.layers; ++layer) {
    for (int lane = 0; lane < 3; ++lane) {
      model.encoder->run({lane, encoder_inputs(batches[lane], results[lane]), layer, 1});
    }
  }
  for (int lane = 0; lane < 3; ++lane)
    EXPECT_EQ(results[lane], embed_together(model, batches[lane]));
}

}  // namespace
}  // namespace ternd::test
