#include "server/cli/reload.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ternd {
namespace {

TEST(Reload, ATenantKeepsItsOldModelsUntilTheNewOnesAreOffered) {
  const auto models_of = [](const Tenant& fresh, const Tenant& old) {
    return with_old_models({fresh}, {old}).at(0).models;
  };
  const Tenant with_a{.name = "ann", .models = {"a"}};
  const Tenant with_b{.name = "ann", .models = {"b"}};
  const Tenant with_all{.name = "ann"};
  EXPECT_THAT(models_of(with_b, with_a), testing::UnorderedElementsAre("a", "b"));
  EXPECT_THAT(models_of(with_b, with_all), testing::IsEmpty());
  EXPECT_THAT(models_of(with_all, with_a), testing::IsEmpty());
  EXPECT_THAT(models_of(with_b, {.name = "bob"}), testing::ElementsAre("b"));
}

}  // namespace
}  // namespace ternd
