#include "engine/architectures/hadamard_contract.h"

#include "engine/architectures/model_spec.h"
#include "tests/support/errors.h"

namespace ternd::test {
namespace {

using Names = std::vector<std::string>;
using Numbers = std::vector<int32_t>;
using testing::ElementsAre;
using testing::Pair;

const std::string kPrefix = "prism.hadamard.";

// A sound model, for each test to change.
class Hadamard : public testing::Test {
 protected:
  std::optional<HadamardContract> load() const {
    gguf::Metadata metadata;
    metadata.set("general.architecture", architecture_);
    for (const auto& [name, value] : keys_) metadata.set(kPrefix + name, value);
    std::vector<gguf::Tensor> tensors;
    for (const auto& [name, width] : widths_)
      tensors.push_back({name, WeightType::kF32, {width, 1}});
    const auto file = gguf::File::from_memory(metadata, tensors, nullptr);
    auto contract = read_hadamard_contract(metadata);
    if (contract) check_hadamard_contract(*contract, file, model_);
    return contract;
  }

  void expect_refused(const std::string& message) const {
    EXPECT_THAT([&] { load(); }, FailsWith(message));
  }

  void expect_refused(const std::string& name, gguf::Value value, const std::string& message) {
    const auto before = keys_;
    keys_[name] = std::move(value);
    expect_refused(kPrefix + name + " " + message);
    keys_ = before;
  }

  void tie_output() {
    keys_["version"] = 2U;
    keys_["tied_output"] = true;
    keys_["weight_names"] = Names{"blk.0.ssm_out.weight"};
    widths_.erase("output.weight");
  }

  std::string architecture_ = "qwen35";
  std::map<std::string, gguf::Value> keys_ = {
      {"version", 1U},
      {"block_size", 2U},
      {"transform", std::string("normalized-sylvester-walsh-hadamard")},
      {"axis", std::string("input-last-dimension")},
      {"sign_mode", std::string("explicit")},
      {"weight_names", Names{"output.weight", "blk.0.ssm_out.weight"}},
      {"sign_widths", Numbers{6, 2}},
      {"sign_values", Numbers{1, -1, -1, 1, 1, 1, -1, 1}},
      {"inverse_weight_names", Names{"token_embd.weight"}},
      {"gdn_v_grouped", true}};
  std::map<std::string, int64_t> widths_ = {
      {"token_embd.weight", 2}, {"output.weight", 2}, {"blk.0.ssm_out.weight", 6}};
  ModelSpec model_{.layers = {{DeltaNetSpec{.key_heads = 2, .value_heads = 6}}}};
};

TEST_F(Hadamard, AnOrdinaryModelHasNoContract) {
  keys_.clear();
  architecture_ = "qwen2";
  EXPECT_FALSE(load());
}

TEST_F(Hadamard, SignsAreCutInTheOrderOfTheirWidths) {
  const HadamardContract contract = load().value();
  EXPECT_EQ(contract.block_size, 2);
  EXPECT_THAT(contract.rotated,
              ElementsAre("blk.0.ssm_out.weight", "output.weight", "token_embd.weight"));
  EXPECT_THAT(contract.signs,
              ElementsAre(Pair(2, ElementsAre(-1, 1)), Pair(6, ElementsAre(1, -1, -1, 1, 1, 1))));
  EXPECT_TRUE(contract.value_heads_grouped);
  EXPECT_FALSE(contract.tied_output);
}

TEST_F(Hadamard, IdentityModeHasNoSigns) {
  keys_["sign_mode"] = std::string("identity");
  expect_refused("sign_values holds -1, but the sign mode is identity");
  keys_.erase("sign_widths");
  keys_.erase("sign_values");
  EXPECT_TRUE(load().value().signs.empty());
}

TEST_F(Hadamard, NamesAMissingKey) {
  for (const char* name : {"version", "block_size", "transform", "axis", "sign_mode",
                           "weight_names", "sign_widths", "sign_values"}) {
    auto removed = keys_.extract(name);
    expect_refused("lacks the key " + kPrefix + name);
    keys_.insert(std::move(removed));
  }
}

TEST_F(Hadamard, NamesAnUnknownKey) {
  keys_["seed"] = 7U;
  expect_refused("'prism.hadamard.seed' is not supported");
}

TEST_F(Hadamard, NamesAValueThatIsNotAllowed) {
  expect_refused("version", 0U, "is 0");
  expect_refused("version", 3U, "is 3");
  expect_refused("version", std::string("1"), "must be an integer");
  expect_refused("block_size", 0U, "is 0");
  expect_refused("block_size", 6U, "is 6");
  expect_refused("block_size", 1U << 31, "is 2147483648");
  expect_refused("transform", std::string("dct"), "is 'dct'");
  expect_refused("axis", std::string("output"), "is 'output'");
  expect_refused("sign_mode", std::string("seeded"), "is 'seeded'");
  expect_refused("weight_names", Names{}, "is empty");
  expect_refused("gdn_v_grouped", 1U, "must be a boolean");
  expect_refused("tied_output", true, "must be false in version 1");
}

TEST_F(Hadamard, RefusesUnsoundSigns) {
  expect_refused("sign_widths", Numbers{}, "is empty");
  expect_refused("sign_widths", Numbers{5, 3}, "holds 5");
  expect_refused("sign_widths", Numbers{6, 2, 0}, "holds 0");
  expect_refused("sign_widths", Numbers{10, -2}, "holds -2");
  expect_refused("sign_widths", Numbers{6}, "adds up to 6");
  expect_refused("sign_widths", Numbers{6, 4}, "adds up to 10");
  expect_refused("sign_widths", Numbers{4, 4}, "holds 4 twice");
  expect_refused("sign_values", Numbers{1, 1, 1, 1, 1, 1, 1, 0}, "holds 0");
}

TEST_F(Hadamard, AnyMatrixOfAnyBlockMayBeListed) {
  Names names;
  for (const std::string role :
       {"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "attn_output", "ssm_out", "ffn_gate",
        "ffn_up", "ffn_down", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps", "ffn_gate_up_exps",
        "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"}) {
    widths_[names.emplace_back("blk.64." + role + ".weight")] = 6;
  }
  keys_["weight_names"] = names;
  EXPECT_EQ(load().value().rotated.size(), names.size() + 1);
}

TEST_F(Hadamard, NamesATensorThatMayNotBeListed) {
  for (const std::string name :
       {"token_embd.weight", "blk.0.ssm_alpha.weight", "blk.0.ffn_gate_inp.weight",
        "blk.0.attn_q.bias", "blk..attn_q.weight", "blk.1xattn_q.weight", "blk.0.weight", ""}) {
    expect_refused("weight_names", Names{name}, "may not list the tensor '" + name + "'");
  }
  expect_refused("inverse_weight_names", Names{"output.weight"}, "may not list");
  expect_refused("weight_names", Names(2, "output.weight"), "lists 'output.weight' twice");
  expect_refused("inverse_weight_names", Names(2, "token_embd.weight"),
                 "lists 'token_embd.weight' twice");
}

TEST_F(Hadamard, NamesAListedTensorThatDoesNotFit) {
  for (const std::string name : {"output.weight", "token_embd.weight"}) {
    widths_[name] = 3;
    expect_refused("'" + name + "' has rows of 3, not a multiple");
    widths_[name] = 4;
    expect_refused("'" + name + "' has rows of 4, which prism.hadamard.sign_widths lacks");
    widths_.erase(name);
    expect_refused("'" + name + "', which the model lacks");
    widths_[name] = 2;
  }
}

TEST_F(Hadamard, NamesAnArchitectureThatCannotBeRotated) {
  for (const char* name : {"llama", "qwen3", "qwen3moe", "qwen35moe"}) {
    architecture_ = name;
    EXPECT_TRUE(load());
  }
  architecture_ = "qwen2";
  expect_refused("architecture 'qwen2'");
}

TEST_F(Hadamard, Version2TiesTheOutputToARotatedEmbedding) {
  tie_output();
  EXPECT_TRUE(load().value().tied_output);
  expect_refused("tied_output", false, "must be true in version 2");
  expect_refused("inverse_weight_names", Names{}, "must list token_embd.weight");
  widths_["output.weight"] = 2;
  expect_refused("the model has the tensor output.weight");
}

TEST_F(Hadamard, Version1TiesTheOutputOnlyToAPlainEmbedding) {
  tie_output();
  keys_["version"] = 1U;
  keys_.erase("tied_output");
  expect_refused("needs the tensor output.weight");
  keys_.erase("inverse_weight_names");
  EXPECT_TRUE(load());
}

TEST_F(Hadamard, GroupedValueHeadsMustDivideEvenly) {
  model_.layers[0].mixer = DeltaNetSpec{.key_heads = 4, .value_heads = 6};
  expect_refused("6 value heads cannot share 4 key heads");
  model_.layers[0].mixer = DeltaNetSpec{.key_heads = 2, .value_heads = 4};
  expect_refused("do not divide into 4 value heads");
  model_.layers[0].mixer = AttentionSpec{};
  expect_refused("do not divide into 0 value heads");
}

TEST_F(Hadamard, SharedKeyHeadsNeedTheirOrderDeclared) {
  keys_.erase("gdn_v_grouped");
  expect_refused("prism.hadamard.gdn_v_grouped must be true");
  model_.layers[0].mixer = DeltaNetSpec{.key_heads = 6, .value_heads = 6};
  EXPECT_FALSE(load().value().value_heads_grouped);
}

}  // namespace
}  // namespace ternd::test
