#include "server/config/flag_names.h"

#include <gtest/gtest.h>

#include "engine/base/within_file.h"

namespace ternd {
namespace {

TEST(FlagNames, EverySettingOfTheEngineHasTheFlagThatTheManualGives) {
  using namespace setting;
  const std::pair<SettingName, std::string> flags[] = {{kModel, "-m"},
                                                       {kContext, "-c"},
                                                       {kDevice, "--device"},
                                                       {kSlots, "-np"},
                                                       {kReserveMemory, "--reserve-memory"},
                                                       {kGpuLayers, "-ngl"},
                                                       {kCpuExpertLayers, "--n-cpu-moe"},
                                                       {kExpertCache, "--expert-cache"},
                                                       {kCacheType, "--kv-cache-type"},
                                                       {kCacheMemory, "--cache-memory"},
                                                       {kCacheTokens, "--kv-cache-tokens"},
                                                       {kRamTier, "--cache-ram"},
                                                       {kDraftModel, "-md"},
                                                       {kSpeculationType, "--spec-type"},
                                                       {kBenchDepth, "-d"},
                                                       {kPerplexityChunks, "--chunks"},
                                                       {kPerplexityBaseline, "--baseline"}};
  for (const auto& [name, flag] : flags) EXPECT_EQ(with_flags("lower " + name), "lower " + flag);
}

TEST(FlagNames, SettingsSurviveTheNameOfAFileAndTextIsLeftAlone) {
  try {
    within_file("model.context", [] { throw SettingError("lower " + setting::kContext); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(with_flags(message_of(error)), "model.context: lower -c");
  }
}

}  // namespace
}  // namespace ternd
