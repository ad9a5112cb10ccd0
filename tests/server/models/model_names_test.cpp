#include "server/models/model_names.h"

#include <gtest/gtest.h>

#include <vector>

#include "server/base/api_error.h"

namespace ternd {
namespace {

class ModelNames : public testing::Test {
 protected:
  // Gives the chosen model's name, or the refusal.
  std::string chosen(const ModelQuery& query) const {
    const std::vector<NamedModel> models{{"coder", &coder_, ModelKind::kChat},
                                         {"big", &big_, ModelKind::kChat},
                                         {"embed", &embed_, ModelKind::kEmbedding}};
    try {
      return std::string(models[choose_model_by_name(models, query)].name);
    } catch (const api::ApiError& error) {
      EXPECT_EQ(error.status(), 404);
      return error.what();
    }
  }

  ModelOffer coder_{.aliases = {"claude-*", "*-mini"}};
  ModelOffer big_{.aliases = {"claude-opus", "gpt-*"}};
  ModelOffer embed_;
  const std::vector<std::string> interns_{"coder", "embed"};
};

TEST_F(ModelNames, APlainAliasBeatsAPatternAndAnEarlierPatternALaterOne) {
  EXPECT_EQ(chosen({"big"}), "big");
  EXPECT_EQ(chosen({"claude-opus"}), "big");
  EXPECT_EQ(chosen({"claude-opus-4"}), "coder");
  EXPECT_EQ(chosen({"gpt-5-mini"}), "coder");
  EXPECT_EQ(chosen({"gpt-5"}), "big");
}

TEST_F(ModelNames, AnUnknownNameGoesToTheDefaultOrListsTheTenantsChoices) {
  EXPECT_EQ(chosen({"nope"}), "There is no model 'nope'. You may use coder, big, embed.");
  EXPECT_EQ(chosen({"nope", interns_}), "There is no model 'nope'. You may use coder, embed.");
  big_.is_default = true;
  EXPECT_EQ(chosen({"nope"}), "big");
  EXPECT_EQ(chosen({"nope", interns_}), "There is no model 'nope'. You may use coder, embed.");
}

TEST_F(ModelNames, AModelThatATenantMayNotUseIsRefusedAndNotSwappedForTheDefault) {
  coder_.is_default = true;
  EXPECT_EQ(chosen({"big", interns_}), "There is no model 'big'. You may use coder, embed.");
  EXPECT_EQ(chosen({"gpt-5", interns_}), "coder");
}

TEST_F(ModelNames, WithNoNameTheOnlyModelThatSuitsIsTaken) {
  EXPECT_EQ(chosen({.kind = ModelKind::kChat}),
            "The request names no model, and there is no default. You may use coder, big, embed.");
  EXPECT_EQ(chosen({.allowed = interns_, .kind = ModelKind::kChat}), "coder");
  big_.is_default = true;
  EXPECT_EQ(chosen({}), "big");
  EXPECT_EQ(chosen({.kind = ModelKind::kEmbedding}), "embed");
}

TEST_F(ModelNames, OllamasTagIsDroppedOnlyWhereItIsTaken) {
  EXPECT_EQ(chosen({.name = "embed:latest", .takes_tags = true}), "embed");
  EXPECT_NE(chosen({"embed:latest"}), "embed");
}

TEST(Alias, AStarMatchesAnyTextAndNothingElseIsSpecial) {
  for (const char* name : {"abc", "aXbYc", "abcbc", "a/b.c"}) {
    EXPECT_TRUE(matches_alias("a*b*c", name)) << name;
  }
  for (const char* name : {"", "ac", "acb", "Abc", "abcd"}) {
    EXPECT_FALSE(matches_alias("a*b*c", name)) << name;
  }
  EXPECT_FALSE(matches_alias("ab*bc", "abc"));
  EXPECT_FALSE(matches_alias("a?[c]*", "abc"));
  EXPECT_TRUE(matches_alias("**", ""));
}

}  // namespace
}  // namespace ternd
