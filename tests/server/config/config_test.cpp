#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/merge.h"
#include "server/models/sampling_defaults.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

Config read_yaml(std::string_view text) {
  const test::TemporaryFolder folder;
  test::write_file(folder / "ternd.yaml", text);
  return merge_config({}, folder / "ternd.yaml");
}

TEST(Size, UnitsAreReadAsMeant) {
  EXPECT_EQ(parse_size("8GiB"), 8'589'934'592);
  EXPECT_EQ(parse_size("8 GB"), 8'000'000'000);
  EXPECT_EQ(parse_size("1.5g"), 1'610'612'736);
  EXPECT_EQ(parse_size(" 512Mi "), 536'870'912);
  EXPECT_EQ(parse_size("100B"), 100);
  EXPECT_EQ(parse_size("0"), 0);
}

TEST(Size, AmbiguousOrImpossibleOnesAreRefused) {
  for (const char* text : {"8192", "", "GiB", "-1GiB", "1,5GB", "8 GiBs", "nan GB", "1e30TB"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

TEST(ConfigFile, TemplateVariablesKeepTheirTypes) {
  const Config config = read_yaml(R"(
model:
  chat_template_kwargs: {think: false, quoted: "false", n: 3, x: 0.5, answer: y, list: [a, ~]}
)");
  EXPECT_EQ(config.chat.kwargs,
            boost::json::parse(
                R"({"think":false,"quoted":"false","n":3,"x":0.5,"answer":"y","list":["a",null]})")
                .get_object());
}

TEST(ConfigFile, KeysReachTheirFields) {
  const Config config = read_yaml(R"(
model: {context: 512}
engine: {threads: 3, slots: 5, reserve_memory: 1KiB}
cache: {key_type: q8_0, value_type: q8_0, type: f16, memory: 2KiB, tokens: 1024}
sampling: {temperature: 0.5, top_k: 7, top_p: 0.25, min_p: 0.125, repeat_penalty: 1.5,
           presence_penalty: -1, frequency_penalty: 2}
)");
  EXPECT_EQ(config.threads, 3);
  EXPECT_EQ(config.engine.slots, 5);
  EXPECT_EQ(config.memory.context, 512);
  EXPECT_EQ(config.memory.key_type, CacheType::kQ8_0);
  EXPECT_EQ(config.memory.value_type, CacheType::kQ8_0);
  EXPECT_EQ(config.memory.cache_bytes, 2048);
  EXPECT_EQ(config.memory.cache_tokens, 1024);
  EXPECT_EQ(config.memory.reserve_bytes, 1024);
  const SamplingOverrides& given = config.sampling;
  EXPECT_THAT(std::tie(given.temperature, given.top_k, given.top_p, given.min_p,
                       given.repeat_penalty, given.presence_penalty, given.frequency_penalty),
              testing::FieldsAre(0.5f, 7, 0.25f, 0.125f, 1.5f, -1.0f, 2.0f));
}

TEST(SamplingDefaults, SettingsBeatTheModelWhichBeatsTheBuiltInValues) {
  gguf::Metadata metadata;
  metadata.set("general.sampling.temp", 0.6f);
  metadata.set("general.sampling.top_k", int32_t{20});
  metadata.set("general.sampling.top_p", 7.0f);
  const SamplingParams sampling = sampling_defaults({.top_k = 3}, metadata, test::chat_tokenizer());
  EXPECT_EQ(sampling.top_k, 3);
  EXPECT_EQ(sampling.temperature, 0.6f);
  EXPECT_EQ(sampling.top_p, 0.95f) << "the model's value is out of range";
  EXPECT_EQ(sampling.min_p, 0.05f);
}

}  // namespace
}  // namespace ternd
