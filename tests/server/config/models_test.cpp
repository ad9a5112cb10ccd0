#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>

#include "engine/base/error.h"
#include "server/config/changes.h"
#include "server/config/config_file.h"
#include "server/config/merge.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ModelList : public testing::Test {
 protected:
  using FlagValues = std::vector<std::pair<std::string, std::string>>;

  Config read(std::string_view text, const FlagValues& flags = {},
              Purpose purpose = Purpose::kServing) {
    test::write_file(folder / "ternd.yaml", text);
    std::vector<Assignment> layer;
    for (const auto& [flag, value] : flags) add_use(layer, *find_flag(flag), value, flag);
    return merge_config(layer, folder / "ternd.yaml", purpose);
  }

  std::string refusal(std::string_view text, const FlagValues& flags = {}) {
    try {
      read(text, flags);
    } catch (const Error& error) {
      return error.what();
    }
    return "nothing was refused";
  }

  const test::TemporaryFolder folder;
};

constexpr std::string_view kThreeModels = R"(
model: {context: 512, chat_template: chatml}
sampling: {top_k: 7, temperature: 0.5}
models:
  - name: coder
    path: hf:owner/repo:PQ2_0
    aliases: ["claude-*", fast]
    default: true
    context: 1024
    chat_template_file: coder.jinja
    chat_template_kwargs: {n: 3}
    engine: {slots: 2}
    cache.type: q8_0
    speculation: {type: none}
    sampling: {temperature: 0.25, stop: END}
    reasoning: {budget: 9}
  - {path: big-00001-of-00002.gguf, load: on_demand, idle_unload: 600}
  - hf:owner/embedder
tenants:
  - {name: interns, models: [coder, big], limits: {max_tokens: 4096}}
)";

TEST_F(ModelList, EachEntryLiesOverTheTopLevel) {
  const Config config = read(kThreeModels, {{"-np", "5"}});
  ASSERT_EQ(config.models.size(), 3);
  const Config& coder = config.models[0];
  EXPECT_THAT(coder.offer,
              testing::FieldsAre(ElementsAre("claude-*", "fast"), true, false, std::nullopt));
  EXPECT_EQ(coder.memory.context, 1024);
  EXPECT_EQ(coder.chat.name, "");
  EXPECT_EQ(coder.chat.file, folder / "coder.jinja");
  EXPECT_EQ(coder.chat.kwargs, boost::json::parse(R"({"n": 3})").get_object());
  EXPECT_EQ(coder.memory.slots, 2);
  EXPECT_EQ(coder.memory.key_type, CacheType::kQ8_0);
  EXPECT_EQ(coder.draft_kind, DraftKind::kNone);
  EXPECT_EQ(coder.sampling.temperature, 0.25F);
  EXPECT_EQ(coder.sampling.top_k, 7);
  EXPECT_THAT(coder.reply.stops, ElementsAre("END"));
  EXPECT_EQ(coder.chat.reasoning.budget, 9);
  EXPECT_TRUE(coder.tenants.empty());

  const Config& big = config.models[1];
  EXPECT_EQ(big.model_name, "big");
  EXPECT_EQ(big.model, folder / "big-00001-of-00002.gguf");
  EXPECT_THAT(big.offer, testing::FieldsAre(testing::IsEmpty(), false, true, 600));
  EXPECT_EQ(big.memory.context, 512);
  EXPECT_EQ(big.chat.name, "chatml");
  EXPECT_EQ(big.memory.slots, 5);
  EXPECT_EQ(config.models[2].model_name, "owner/embedder");
  EXPECT_THAT(config.tenants.at(0).models, ElementsAre("coder", "big"));
  EXPECT_EQ(config.tenants.at(0).limits.max_tokens, 4096);
}

TEST_F(ModelList, FlagsWinInACommandThatWorksOnOneModel) {
  EXPECT_EQ(read(kThreeModels, {{"-c", "64"}}, Purpose::kOther).models.at(0).memory.context, 64);
  EXPECT_TRUE(read(kThreeModels, {{"-m", "a.gguf"}}, Purpose::kOther).models.empty());
  EXPECT_THAT(refusal(kThreeModels, {{"-m", "a.gguf"}}), HasSubstr("-m names one model, and"));
}

TEST_F(ModelList, AVariableHoldsItInJson) {
  const Assignment list = read_model_list("TERND_MODELS", R"([{"path": "a.gguf"}, "b.gguf"])");
  ASSERT_EQ(list.parts.size(), 2);
  EXPECT_EQ(list.parts[0].parts.at(0).value, "a.gguf");
  EXPECT_EQ(list.parts[1].parts.at(0).value, "b.gguf");
}

TEST_F(ModelList, AFaultIsGivenWithItsLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"- name: b", ":3: models[1]: a model needs a path"},
      {"- path: b\n  alias: b", ":4: models[1].alias: unknown key; did you mean 'aliases'?"},
      {"- path: b\n  zebra: b", ":4: models[1].zebra: unknown key; an entry has the keys of"},
      {"- model: b", ":3: models[1].model: unknown key; did you mean 'path'?"},
      {"- path: b\n  slots: 2", ":4: models[1].slots: unknown key; did you mean 'engine.slots'?"},
      {"- path: b\n  path: c", ":4: 'models[1].path' is already set on line 3"},
      {"- path: b\n  engine: 2", ":4: 'models[1].engine' is a section"},
      {"- path: b\n  engine:\n    threads: 2", ":5: models[1].engine.threads: all models share"},
      {"- path: b\n  server: {port: 1}", ":4: models[1].server.port: all models share"},
      {"- path: b\n  sampling:\n    top_p: 2", ":5: models[1].sampling.top_p: expected a number"},
      {"- path: b\n  load: lazy", ":4: models[1].load: expected one of always, on_demand"},
      {"- path: b\n  idle_unload: 5", ":4: models[1].idle_unload: this needs `load: on_demand`"},
      {"- path: b\n  default: yes", ":4: models[1].default: 'a' is already the default"},
      {"- path: b\n  name: a", ":4: models[1].name: 'a' already names the model at"},
      {"- path: other/a.gguf", ":3: models[1]: 'a' already names the model at"},
      {"- path: b\n  aliases: x", ":4: models[1].aliases: 'x' already names"},
      {"- path: b\n  aliases: [[y]]", ":4: models[1].aliases: expected a text"},
      {"- path: b\n  name: b*", ":4: models[1].name: only an alias may have a *"},
      {"- path: b\n  cache: {key_type: q8_0}", ":3: models[1]: keys are cached as q8_0"},
      {"model: {load: on_demand}", ":3: only an entry of 'models' has 'load'"},
      {"tenants:\n- name: t\n  models: [b]", ":5: tenants[0].models: there is no model named 'b'"},
      {"tenants:\n- name: t\n  models: x", ":5: tenants[0].models: 'x' is an alias"},
      {"tenants:\n- name: t\n  models: []", ":5: tenants[0].models: the list is empty"},
      {"limits: {max_tokens: 0}", ":3: limits.max_tokens: expected a whole number from 1"},
  };
  for (const auto& [rest, message] : cases) {
    EXPECT_THAT(refusal("models:\n- {path: a.gguf, aliases: [x], default: true}\n" + rest),
                HasSubstr("ternd.yaml" + message));
  }
  EXPECT_THAT(refusal("models: {path: a}"), HasSubstr(":1: models: expected a list"));
}

TEST_F(ModelList, ATenantMayNameAFileThatIsNotYetInTheFolder) {
  EXPECT_EQ(read("models_dir: here\ntenants: [{name: t, models: [b]}]").models_dir,
            folder / "here");
}

TEST_F(ModelList, OverridesKeepTheirTypes) {
  const Config config = read(
      "model: {override_kv: ['a=int:-3,b=str:x, y=z,c=bool:false', 'd=float:0.1'], rope_scale: 2}",
      {{"--rope-scale", "0"}, {"-dev", "CUDA1"}});
  using Entry = gguf::Metadata::Entry;
  EXPECT_THAT(config.overrides.keys.entries(),
              ElementsAre(Entry("a", int64_t{-3}), Entry("b", std::string("x, y=z")),
                          Entry("c", false), Entry("d", 0.1F)));
  EXPECT_TRUE(config.overrides.architecture_keys.entries().empty());
  EXPECT_EQ(config.device.named, (std::vector<DeviceName>{{"cuda", 1}}));
}

TEST_F(ModelList, ChangesAreToldWithoutSecrets) {
  const auto key = [](char digit) { return "'sha256:" + std::string(64, digit) + "'"; };
  const Config before = read(R"(
server: {port: 1}
models: [{path: a, context: 64, chat_template_kwargs: {token: old-secret}}, {path: b}, {path: c}]
tenants: [{name: gone}, {name: t, weight: 2, keys: [)" +
                             key('1') + "," + key('2') + "]}]");
  const Config after = read(R"(
server: {port: 2}
engine: {threads: 3}
models: [{path: a, chat_template_kwargs: {token: new-secret}}, {path: b, default: true}, {path: d}]
tenants: [{name: t, models: [a], limits: {max_tokens: 9}, keys: [)" +
                            key('2') + "," + key('3') + "]}]");
  EXPECT_THAT(
      describe_changes(before, after),
      ElementsAre("model c was removed", "tenant gone was removed",
                  "model a: model.chat_template_kwargs changed",
                  "model a: model.context was 64, and is unset",
                  "model b: model.default was unset, and is true", "model d was added",
                  "tenant t: limits.max_tokens was unset, and is 9",
                  "tenant t: models was unset, and is a", "tenant t: weight was 2, and is 1",
                  "tenant t: key 11111111 was removed", "tenant t: key 33333333 was added"));
  EXPECT_THAT(describe_changes(after, after), testing::IsEmpty());
  EXPECT_THAT(keys_that_need_restart(before, after), ElementsAre("engine.threads", "server.port"));
  EXPECT_FALSE(is_same_model(before.models[0], after.models[0]));
  EXPECT_TRUE(is_same_model(before.models[1], after.models[1]));
}

}  // namespace
}  // namespace ternd
