#include <gtest/gtest.h>

#include <algorithm>

#include "engine/draft/draft_vocabulary.h"
#include "engine/load/model_plan.h"
#include "tests/support/errors.h"
#include "tests/support/lone_sequence.h"
#include "tests/support/tiny_dflash.h"

namespace ternd {
namespace {

using test::FailsWith;
using test::TinyFile;

constexpr int64_t kAmpleBytes = int64_t{1} << 32;

gguf::Metadata vocabulary_of(std::vector<std::string> tokens, std::vector<int32_t> types = {}) {
  gguf::Metadata metadata;
  metadata.set("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  return metadata;
}

TEST(DraftVocabulary, TheFirstDifferenceIsNamed) {
  const auto checking = [](const gguf::Metadata& draft) {
    return [=] { check_same_vocabulary(vocabulary_of({"a", "b", "c"}), draft); };
  };
  EXPECT_THAT(checking(vocabulary_of({"a", "c\n", "b"})),
              FailsWith("token 1 is 'b' in the model and 'c\\"));
  EXPECT_THAT(checking(vocabulary_of({"a", "b"})),
              FailsWith("token 2 is 'c' in the model and absent in the draft"));
  EXPECT_THAT(checking(vocabulary_of({"a", "b", "c", "[PAD3]", "d"})),
              FailsWith("token 4 is absent in the model and 'd' in the draft"));
  EXPECT_THAT(checking({}), FailsWith("the draft has no vocabulary"));
}

TEST(DraftVocabulary, PaddingIsNoDifference) {
  const gguf::Metadata plain = vocabulary_of({"a", "<think>"});
  for (const gguf::Metadata& padded :
       {vocabulary_of({"a", "<think>", "[PAD2]"}), vocabulary_of({"a", "[PAD1]", "[PAD2]"}),
        vocabulary_of({"a", "<think>", "<unused>"}, {1, 4, 5})}) {
    EXPECT_NO_THROW(check_same_vocabulary(plain, padded));
    EXPECT_NO_THROW(check_same_vocabulary(padded, plain));
  }
}

std::vector<DeviceMemory> cpu_with(int64_t bytes) { return {{cpu_device().info, bytes}}; }

class DraftChoice : public testing::Test {
 protected:
  static auto planning(const gguf::File& target, const DraftOptions& options,
                       int64_t available_bytes = kAmpleBytes) {
    return [=, &target] {
      return plan_model(target, {.context = 512}, options, cpu_with(available_bytes));
    };
  }

  static int64_t least_bytes(const ModelPlan& plan) {
    const MemoryNeeds& needs = plan.memory.needs;
    return needs.weight_bytes + needs.scratch_bytes + needs.draft.weight_bytes +
           needs.draft.scratch_bytes + (8 + needs.sequence_pages()) * needs.total_page_bytes();
  }

  gguf::File hybrid_without(std::string_view name) const {
    std::vector<gguf::Tensor> tensors = hybrid_.file().tensors();
    std::erase_if(tensors, [&](const gguf::Tensor& tensor) { return tensor.name == name; });
    return gguf::File::from_memory(hybrid_.file().metadata(), tensors, nullptr);
  }

  const TinyFile hybrid_{"qwen35", "Q8_0", "mtp"};
  const TinyFile dense_{"llama", "Q8_0", "plain"};
};

TEST_F(DraftChoice, AutoTakesTheFileOrElseTheHead) {
  const auto kind = [](const TinyFile& target, const DraftOptions& options) {
    return planning(target.file(), options)().draft.kind;
  };
  using enum DraftKind;
  EXPECT_EQ(kind(hybrid_, {.kind = kAuto}), kMtp);
  EXPECT_EQ(kind(dense_, {.kind = kAuto}), kNone);
  EXPECT_EQ(kind(hybrid_, {.kind = kAuto, .file = &dense_.file()}), kModel);
  EXPECT_EQ(kind(hybrid_, {.kind = kAuto, .file = &hybrid_.file()}), kModel);
  EXPECT_EQ(kind(hybrid_, {.kind = kMtp, .file = &hybrid_.file()}), kMtp);
  EXPECT_EQ(kind(hybrid_, {.verifies = false, .kind = kAuto}), kNone);
}

TEST_F(DraftChoice, RefusesWhatCannotDraft) {
  using enum DraftKind;
  EXPECT_THAT(planning(dense_.file(), {.kind = kMtp}), FailsWith("the model has none"));
  EXPECT_THAT(planning(dense_.file(), {.kind = kModel}), FailsWith("pass speculation.draft_model"));
  EXPECT_THAT(planning(hybrid_.file(), {.kind = kMtp, .file = &dense_.file()}),
              FailsWith("the draft has none"));
  const TinyFile narrow("llama", "Q8_0", "width-288");
  const TinyFile head("qwen35", "Q8_0", "mtp+no-trunk");
  EXPECT_THAT(planning(narrow.file(), {.kind = kAuto, .file = &head.file()}),
              FailsWith("for a model of width 256, but this one's is 288"));
  EXPECT_THAT(planning(head.file(), {}),
              FailsWith("only an MTP head; pass it with speculation.draft_model"));
}

TEST_F(DraftChoice, RefusesADflashFileThatDoesNotSuit) {
  using enum DraftKind;
  const test::TinyDflash dflash("Q8_0", "selector+window");
  EXPECT_THAT(planning(dflash.file(), {}), FailsWith("cannot run alone; pass it with"));
  EXPECT_THAT(planning(dense_.file(), {.kind = kDflash}), FailsWith("needs a DFlash file; pass"));
  EXPECT_THAT(planning(dense_.file(), {.kind = kDflash, .file = &hybrid_.file()}),
              FailsWith("needs a DFlash file, and the draft is a qwen35 model"));
  EXPECT_THAT(planning(hybrid_.file(), {.kind = kMtp, .file = &dflash.file()}),
              FailsWith("needs speculation.type dflash or auto"));
  const TinyFile narrow("llama", "Q8_0", "width-288");
  EXPECT_THAT(planning(narrow.file(), {.kind = kAuto, .file = &dflash.file()}),
              FailsWith("for a model of width 256, but this one's is 288"));

  const std::tuple<const char*, gguf::Value, const char*> faults[] = {
      {"general.architecture", std::string("dflash-draft"), "'dflash-draft' is not supported"},
      {"dflash.target_layers", std::vector{0, 1, 3}, "holds 3, but the model has 2 layers"},
      {"dflash.target_layers", std::vector{0, 1}, "fc.weight has the shape [768, 256]"},
      {"dflash.block_size", 33, "block_size is 33, outside 1 to 32"},
      {"dflash.block_size", 2, "too few rows"},
      {"dflash.conv_group_size", 24, "does not divide the width"},
      {"dflash.attention.sliding_window_pattern", std::vector{true}, "1 flags for 2 layers"},
      {"dflash.log_snr_conditioning", true, "lacks the tensor log_snr_fc1.weight"},
      {"tokenizer.ggml.mask_token_id", 512, "is 512, but the vocabulary has 512 tokens"},
      {"tokenizer.ggml.tokens", std::vector<std::string>{"a"}, "another vocabulary"}};
  for (const auto& [key, value, message] : faults) {
    gguf::Metadata metadata = dflash.file().metadata();
    metadata.set(key, value);
    const gguf::File draft = gguf::File::from_memory(metadata, dflash.file().tensors(), nullptr);
    EXPECT_THAT(planning(dense_.file(), {.kind = kAuto, .file = &draft}), FailsWith(message));
  }
}

TEST_F(DraftChoice, DflashHasTheMtpHeadForARivalIfThatFits) {
  const test::TinyDflash dflash("Q8_0", "plain");
  const DraftOptions automatic{.kind = DraftKind::kAuto, .file = &dflash.file()};
  const ModelPlan both = planning(hybrid_.file(), automatic)();
  EXPECT_EQ(both.draft.kind, DraftKind::kDflash);
  EXPECT_EQ(both.draft.rival_file, &hybrid_.file());
  const ModelPlan tight = planning(hybrid_.file(), automatic, least_bytes(both) - 1)();
  EXPECT_EQ(tight.draft.kind, DraftKind::kDflash);
  EXPECT_EQ(tight.draft.rival_file, nullptr);
  EXPECT_EQ(tight.notes.size(), 1);
  const DraftOptions alone{.kind = DraftKind::kDflash, .file = &dflash.file()};
  EXPECT_EQ(planning(hybrid_.file(), alone)().draft.rival_file, nullptr);
}

TEST_F(DraftChoice, DflashsWindowsAddNothingToAHybridModelsPagesOfTokens) {
  const test::TinyDflash dflash("Q8_0", "selector+window");
  const auto state = [&](const TinyFile& target, DraftKind kind) {
    return planning(target.file(), {.kind = kind, .file = &dflash.file()})().memory.needs.state;
  };
  using enum DraftKind;
  EXPECT_EQ(state(hybrid_, kDflash).page_bytes, state(hybrid_, kNone).page_bytes);
  EXPECT_GT(state(hybrid_, kDflash).state_pages, state(hybrid_, kNone).state_pages);
  EXPECT_GT(state(dense_, kDflash).page_bytes, state(dense_, kNone).page_bytes);
  EXPECT_EQ(state(dense_, kDflash).state_pages, 0);
}

TEST_F(DraftChoice, ADraftModelIsInTheBudget) {
  const DraftOptions options{.kind = DraftKind::kAuto, .file = &hybrid_.file()};
  const MemoryNeeds alone = planning(hybrid_.file(), {.verifies = false})().memory.needs;
  const ModelPlan both = planning(dense_.file(), options)();
  EXPECT_EQ(both.memory.needs.draft.weight_bytes, alone.weight_bytes);
  EXPECT_NO_THROW(planning(dense_.file(), options, least_bytes(both))());
  EXPECT_THAT(planning(dense_.file(), options, least_bytes(both) - 1),
              FailsWith("do without the draft"));

  constexpr int64_t kBudget = 16 << 20;
  const MemoryPlan capped =
      plan_model(dense_.file(), {.cache_bytes = kBudget}, options, cpu_with(kAmpleBytes)).memory;
  EXPECT_EQ(capped.pages, kBudget / (capped.needs.state.page_bytes + alone.state.page_bytes));
}

TEST_F(DraftChoice, WhatWasNotAskedForGivesWayToTheModel) {
  const gguf::File& file = hybrid_.file();
  const DraftOptions automatic{.kind = DraftKind::kAuto};
  const int64_t with_head = least_bytes(planning(file, automatic)());
  EXPECT_EQ(planning(file, automatic, with_head)().draft.kind, DraftKind::kMtp);
  EXPECT_THAT(planning(file, {.kind = DraftKind::kMtp}, with_head - 1), FailsWith("does not fit"));

  const ModelPlan headless = planning(file, automatic, with_head - 1)();
  EXPECT_EQ(headless.draft.kind, DraftKind::kNone);
  EXPECT_GT(headless.memory.needs.verified_rows, 0);
  ASSERT_EQ(headless.notes.size(), 1);
  EXPECT_THAT(headless.notes[0].text(), testing::HasSubstr("MTP head is not loaded"));

  const int64_t bare = least_bytes(planning(file, {.verifies = false})());
  EXPECT_EQ(planning(file, automatic, bare)().memory.needs.verified_rows, 0);
  EXPECT_THAT(planning(file, automatic, bare - 1), FailsWith("does not fit"));
}

TEST_F(DraftChoice, ADamagedHeadIsAnErrorOnlyIfItWasAskedFor) {
  const gguf::File damaged = hybrid_without("blk.3.nextn.hnorm.weight");
  const auto load = [&](DraftKind kind) {
    return load_model(
        damaged,
        {.devices = test::on_cpu(), .memory = {.cache_tokens = 64}, .speculation = {.kind = kind}});
  };
  const LoadedModel model = load(DraftKind::kAuto);
  EXPECT_EQ(model.runner->drafter(), nullptr);
  ASSERT_EQ(model.notes.size(), 1);
  EXPECT_THAT(model.notes[0].text(), testing::HasSubstr("nextn.hnorm"));
  EXPECT_THAT([&] { load(DraftKind::kMtp); }, FailsWith("lacks the tensor blk.3.nextn.hnorm"));
}

}  // namespace
}  // namespace ternd
