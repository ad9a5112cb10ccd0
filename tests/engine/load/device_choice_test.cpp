#include "engine/load/device_choice.h"

#include <gtest/gtest.h>

#include <fstream>
#include <vector>

#include "kernels/device_error.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

using test::FailsWith;
using testing::HasSubstr;

// A machine with other makers' graphics, a build with CUDA, and no driver.
class DeviceChoiceTest : public testing::Test {
 protected:
  DeviceChoiceTest() {
    add_card("0x8086", "0x030000");
    cuda().list = []() -> std::vector<DeviceInfo> { throw DeviceError("no driver"); };
    cuda().open = [](int, const CpuOptions&) { return std::unique_ptr<Backend>(); };
  }

  Driver& cuda() { return drivers_.at(1); }

  void write(const std::string& path, const std::string& text = "") const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  void add_card(const std::string& vendor, const std::string& kind) {
    const std::string device = "sys/bus/pci/devices/0000:0" + std::to_string(cards_++) + ":00.0";
    write(device + "/vendor", vendor + '\n');
    write(device + "/class", kind + '\n');
  }

  auto choosing(const char* request) const {
    return [=, this] { return choose_device(parse_device(request), {drivers_, root_}); };
  }

  // The warning that comes with the CPU.
  std::string takes_cpu(const char* request = "auto") const {
    const DeviceChoice choice = choosing(request)();
    EXPECT_EQ(choice.device.driver->name, "cpu");
    return choice.warning.value_or("").text();
  }

  const test::TemporaryFolder folder_;
  const std::filesystem::path root_ = folder_ / "root";
  std::vector<Driver> drivers_{drivers().begin(), drivers().end()};
  int cards_ = 0;
};

TEST_F(DeviceChoiceTest, AutoTakesTheCpuOnlyWithNoCard) {
  add_card("0x10de", "0x040300");  // audio
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_THAT(choosing("cuda"), FailsWith("no GPU can be used: no driver"));
  add_card("0x10de", "0x030200");
  EXPECT_THAT(choosing("auto"), FailsWith("has an NVIDIA GPU, but it cannot be used: no driver"));
  EXPECT_EQ(takes_cpu("cpu"), "");
}

TEST_F(DeviceChoiceTest, AContainerHasOnlyTheCardsThatItWasGiven) {
  add_card("0x10de", "0x030000");
  write("proc/self/environ", std::string("A=b") + '\0' + "KUBERNETES_SERVICE_HOST=c");
  EXPECT_THAT(takes_cpu(), HasSubstr("this container was given none"));
  write("proc/self/environ");
  write(".dockerenv");
  EXPECT_THAT(takes_cpu(), HasSubstr("this container was given none"));
  write("dev/nvidiactl");
  EXPECT_THAT(choosing("auto"), FailsWith("it cannot be used"));
}

TEST_F(DeviceChoiceTest, ABuildWithoutCudaRefusesOnlyACardThatHasADriver) {
  cuda().open = nullptr;
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_THAT(choosing("cuda"), FailsWith("this build has no CUDA back end"));
  add_card("0x10de", "0x030000");
  EXPECT_THAT(takes_cpu(), HasSubstr("this build has no CUDA back end"));
  write("dev/nvidiactl");
  EXPECT_THAT(choosing("auto"), FailsWith("pass engine.device cpu"));
}

TEST_F(DeviceChoiceTest, AGpuIsChosenByItsNumber) {
  cuda().list = [] { return std::vector<DeviceInfo>{{0, "First"}, {1, "Second"}}; };
  EXPECT_EQ(choosing("auto")().device.info.name, "First");
  EXPECT_EQ(choosing("CUDA:1")().device.info.name, "Second");
  EXPECT_THAT(choosing("cuda:2"),
              FailsWith("no cuda:2; this machine has cuda:0 (First), cuda:1 (Second)"));
}

TEST_F(DeviceChoiceTest, AGpuWithNoLayersIsPassedOver) {
  cuda().list = [] { return std::vector<DeviceInfo>{{0, "Card"}}; };
  const DeviceChoice choice = choose_device({{{"cuda"}}, false}, {drivers_, root_});
  EXPECT_FALSE(choice.device.is_gpu());
  EXPECT_EQ(choice.warning.value().text(), "the CPU is in use, since engine.gpu_layers is 0");
}

TEST_F(DeviceChoiceTest, AutoTriesEachDriverButTakesNoIntegratedGpu) {
  Driver other{.name = "other", .is_gpu = true, .open = cuda().open};
  other.list = [] { return std::vector<DeviceInfo>{{.name = "Integrated", .shares_ram = true}}; };
  drivers_.push_back(other);
  EXPECT_EQ(takes_cpu(), "");
  add_card("0x10de", "0x030000");
  drivers_.back().list = [] { return std::vector<DeviceInfo>{{.name = "Card"}}; };
  EXPECT_EQ(choosing("auto")().device.label(), "other:0 (Card)");
}

TEST_F(DeviceChoiceTest, AutoPutsOnlyADiscreteVulkanCardOnTrial) {
  static std::vector<DeviceInfo> cards;
  cards = {{.index = 0, .name = "Integrated", .shares_ram = true, .bytes = 64},
           {.index = 1, .name = "Old", .bytes = 32, .fault = "it is too old"}};
  Driver& vulkan = drivers_.at(2);
  vulkan.open = cuda().open;
  vulkan.list = [] { return cards; };
  write("dev/dri/renderD128");
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_EQ(choosing("vulkan")().device.memory_name(), "RAM");
  EXPECT_THAT(choosing("vulkan:1"), FailsWith("vulkan:1 (Old) cannot be used: it is too old"));

  cards.push_back({.index = 2, .name = "Small", .bytes = 8});
  cards.push_back({.index = 3, .name = "Large", .bytes = 16});
  EXPECT_EQ(choosing("auto")().device.label(), "vulkan:3 (Large)");
  EXPECT_TRUE(choosing("auto")().is_on_trial);
  EXPECT_FALSE(choosing("vulkan:3")().is_on_trial);

  add_card("0x10de", "0x030000");
  EXPECT_THAT(choosing("auto"), FailsWith("has an NVIDIA GPU, but it cannot be used"));
  cuda().list = [] { return std::vector<DeviceInfo>{{0, "Card"}}; };
  EXPECT_EQ(choosing("auto")().device.label(), "cuda:0 (Card)");
}

TEST_F(DeviceChoiceTest, AutoAsksVulkanOnlyWhereThereIsACardAndDoesWithoutIt) {
  Driver& vulkan = drivers_.at(2);
  vulkan.open = cuda().open;
  vulkan.list = []() -> std::vector<DeviceInfo> { throw std::logic_error("it was asked"); };
  EXPECT_EQ(takes_cpu(), "");
  write("dev/dri/renderD128");
  vulkan.list = cuda().list;
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_THAT(choosing("vulkan"), FailsWith("no GPU can be used: no driver"));
}

class ThreeCardsTest : public DeviceChoiceTest {
 protected:
  ThreeCardsTest() {
    cuda().list = [] { return std::vector<DeviceInfo>{{0, "A"}, {1, "B"}, {2, "C"}}; };
  }

  // The cards' names with any shares, the main one first. A question mark ends what `auto` may use.
  std::string cards(const char* device, DeviceRequest request = {}) const {
    request.named = parse_device(device).named;
    const DeviceChoice choice = choose_device(request, {drivers_, root_});
    std::string text;
    for (const Device& card : choice.all()) {
      text += card.info.name + (card.share > 0 ? std::to_string(static_cast<int>(card.share)) : "");
    }
    return choice.may_choose ? text + "?" : text;
  }
};

TEST_F(ThreeCardsTest, TheLastThatIsNamedIsTheMainOne) {
  EXPECT_EQ(cards("cuda:0,cuda:1"), "BA");
  EXPECT_EQ(cards("CUDA2, CUDA0,cuda:1"), "BCA");
  EXPECT_EQ(cards("cuda:2,cuda:0,cuda:1", {.main = 1}), "ACB");
  EXPECT_EQ(cards("cuda"), "A");
  EXPECT_EQ(cards("cuda", {.main = 2}), "C");
  EXPECT_EQ(cards("auto"), "ABC?");
  EXPECT_EQ(cards("auto", {.main = 1}), "BAC?");
}

TEST_F(ThreeCardsTest, SharesStayWithTheirCards) {
  EXPECT_EQ(cards("cuda:2,cuda:1", {.shares = {3, 1}}), "B1C3");
  EXPECT_EQ(cards("auto", {.shares = {3, 0, 1}, .main = 0}), "A3C1");
  EXPECT_EQ(cards("cuda", {.shares = {3, 1}}), "B1A3");
  EXPECT_EQ(cards("auto", {.shares = {0, 0, 0, 0}}), "ABC?");
  EXPECT_EQ(cards("cuda:1,cuda:2", {.shares = {3, 1}, .is_one_card = true}), "B");
  EXPECT_EQ(cards("auto", {.main = 2, .is_one_card = true}), "C?");
}

TEST_F(ThreeCardsTest, WhatCannotBeMeantIsRefused) {
  EXPECT_THAT(choosing("cuda:0,CUDA0"), FailsWith("'CUDA0' is named twice"));
  EXPECT_THAT(choosing("cuda:0,cpu"), FailsWith("a list holds GPUs with their numbers"));
  EXPECT_THAT(choosing("cuda:0,cuda:3"), FailsWith("there is no cuda:3"));
  EXPECT_THAT([&] { cards("cuda:1", {.main = 1}); },
              FailsWith("engine.main_gpu is 1, counted from 0, but there is only 1"));
  const DeviceRequest four{.shares = {1, 1, 1, 1}};
  EXPECT_THAT([&] { cards("auto", four); }, FailsWith("a share for 4 GPUs, but there are only 3"));
  cuda().list = [] { return std::vector<DeviceInfo>{{0, "A", true}, {1, "B"}}; };
  EXPECT_THAT(choosing("cuda:0,cuda:1"), FailsWith("cuda:0 (A) has no memory of its own"));
}

TEST_F(DeviceChoiceTest, OnlyAGpuHasANumber) {
  EXPECT_THAT(choosing("cpu:0"),
              FailsWith("expected one of auto, cpu, cuda, vulkan, sycl, not 'cpu:0'"));
}

TEST(StartUp, AFailedCheckStopsItByName) {
  std::vector<checks::Check> list{{.name = "sound", .run = [](Backend&) {}}};
  EXPECT_NE(start_device(cpu_device(), list).backend, nullptr);
  EXPECT_EQ(start_device(cpu_device(), list).inexactness, std::nullopt);
  list.push_back({.name = "bits", .run = [](Backend&) { throw checks::Inexact("a last bit"); }});
  EXPECT_EQ(start_device(cpu_device(), list).inexactness, "bits: a last bit");
  list.push_back(
      {.name = "products", .run = [](Backend&) { throw checks::Failure("1 is not 2"); }});
  EXPECT_THAT([&] { start_device(cpu_device(), list); },
              FailsWith("cpu:0 (CPU) failed the start-up check products: 1 is not 2"));
}

}  // namespace
}  // namespace ternd
