// The types that people choose in order to fit a model: how large they are, and when a CPU unpacks.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "engine/load/memory_budget.h"
#include "tests/support/generations.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {
namespace {

class CompactWeights : public testing::TestWithParam<std::string_view> {
 protected:
  LoadedModel load(int64_t ram_bytes) const {
    std::vector<OpenDevice> devices = on_cpu();
    devices.front().allotted_bytes = ram_bytes;
    return load_model(tiny_.file(), {.devices = devices, .memory = options_});
  }

  // What the model asks for when it shares the RAM with others.
  MemoryClaim claim() const {
    const DeviceMemory cpu{cpu_device().info, int64_t{1} << 40};
    const std::array<std::string, 1> names{kRam};
    return memory_demand(plan_model(tiny_.file(), options_, {}, {&cpu, 1}), options_, names)
        .at(kRam);
  }

  int64_t file_bytes() const {
    int64_t bytes = 0;
    for (const gguf::Tensor& tensor : tiny_.file().tensors()) bytes += std::ssize(tensor.data);
    return bytes;
  }

  const TinyFile tiny_{"qwen3moe", GetParam(), "shallow"};
  const MemoryOptions options_{.cache_tokens = 128};
};

TEST_P(CompactWeights, StayWithinATenthOfTheFileWhereRamIsShortAndGiveTheSameBits) {
  const LoadedModel tight = load(claim().least);
  EXPECT_LE(tight.memory.needs.weight_bytes, file_bytes() * 11 / 10);
  const WeightType type = tiny_.file().find_tensor("token_embd.weight")->type;
  const Matrix matrix = tight.backends.front()->allocate_matrix(type, 16, 1024);
  EXPECT_LE(matrix.row_bytes(), weight_format(type).row_bytes(1024) * 11 / 10);

  const LoadedModel roomy = load(claim().most);
  const bool unpacks = weight_format(type).compact.exists();
  EXPECT_EQ(roomy.memory.needs.weight_bytes > tight.memory.needs.weight_bytes, unpacks);
  EXPECT_EQ(tight.notes.size() - roomy.notes.size(), unpacks ? 1 : 0);
  const std::vector requests{scored(greedy(30, 3, 1))};
  expect_same_bits(run_together(*tight.runner, requests), run_together(*roomy.runner, requests));
}

INSTANTIATE_TEST_SUITE_P(Types, CompactWeights,
                         testing::Values("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS",
                                         "IQ3_S", "IQ4_XS", "IQ4_NL", "PTQ1_0"),
                         [](const auto& test) { return std::string(test.param); });

// Compact weights of 10 GiB, which take 3 GiB more unpacked. A token takes 64 KiB.
std::optional<MemoryPlan> unpack_in(int64_t gibibytes, const MemoryOptions& options = {}) {
  constexpr int kContext = 1 << 18;
  const DeviceNeeds share{.weight_bytes = int64_t{10} << 30,
                          .page_bytes = 4 << 20,
                          .unpacking_bytes = int64_t{3} << 30};
  const MemoryNeeds needs{.devices = {share}, .state = {.page_bytes = share.page_bytes}};
  const DeviceMemory cpu{{.shares_ram = true}, gibibytes << 30};
  return plan_unpacked(plan_memory(needs, kContext, options, {&cpu, 1}), kContext, options,
                       {&cpu, 1});
}

TEST(Unpacking, TakesAtMostAThirdOfTheFreeRam) {
  EXPECT_FALSE(unpack_in(19));
  EXPECT_EQ(unpack_in(20).value().pages, (5 << 10) / 4);  // beside a reserve of 2 GiB
  EXPECT_FALSE(unpack_in(20, {.context = 32768}));
  EXPECT_FALSE(unpack_in(20, {.reserve_bytes = int64_t{2} << 30}));
}

}  // namespace
}  // namespace ternd::test
