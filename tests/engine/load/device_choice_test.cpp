#include "engine/load/device_choice.h"

#include <gtest/gtest.h>

#include <fstream>

#include "engine/load/start_up.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/device_error.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

using test::FailsWith;
using testing::HasSubstr;
using enum DeviceRequest::Kind;

// A machine with other makers' graphics, a build with CUDA, and no driver.
class DeviceChoiceTest : public testing::Test {
 protected:
  DeviceChoiceTest() { add_card("0x8086", "0x030000"); }

  void write(const std::string& path, const std::string& text = "") const {
    std::filesystem::create_directories((survey_.root / path).parent_path());
    std::ofstream(survey_.root / path) << text;
  }

  void add_card(const std::string& vendor, const std::string& kind) {
    const std::string device = "sys/bus/pci/devices/0000:0" + std::to_string(cards_++) + ":00.0";
    write(device + "/vendor", vendor + '\n');
    write(device + "/class", kind + '\n');
  }

  auto choosing(DeviceRequest request) const {
    return [=, this] { return choose_device(request, survey_); };
  }

  // The warning that comes with the CPU.
  std::string takes_cpu(DeviceRequest request = {kAuto}) const {
    const DeviceChoice choice = choosing(request)();
    EXPECT_FALSE(choice.gpu);
    return choice.warning;
  }

  const test::TemporaryFolder folder_;
  DeviceSurvey survey_{folder_ / "root",
                       []() -> std::vector<cuda::DeviceInfo> { throw DeviceError("no driver"); }};
  int cards_ = 0;
};

TEST_F(DeviceChoiceTest, AutoTakesTheCpuOnlyWithNoCard) {
  add_card("0x10de", "0x040300");  // audio
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_THAT(choosing({kCuda}), FailsWith("no GPU can be used: no driver"));
  add_card("0x10de", "0x030200");
  EXPECT_THAT(choosing({kAuto}), FailsWith("has an NVIDIA GPU, but it cannot be used: no driver"));
  EXPECT_EQ(takes_cpu({kCpu}), "");
}

TEST_F(DeviceChoiceTest, AContainerHasOnlyTheCardsThatItWasGiven) {
  add_card("0x10de", "0x030000");
  write("proc/self/environ", std::string("A=b") + '\0' + "KUBERNETES_SERVICE_HOST=c");
  EXPECT_THAT(takes_cpu(), HasSubstr("this container was given none"));
  write("proc/self/environ");
  write(".dockerenv");
  EXPECT_THAT(takes_cpu(), HasSubstr("this container was given none"));
  write("dev/nvidiactl");
  EXPECT_THAT(choosing({kAuto}), FailsWith("it cannot be used"));
}

TEST_F(DeviceChoiceTest, ABuildWithoutCudaRefusesOnlyACardThatHasADriver) {
  survey_.list_gpus = nullptr;
  EXPECT_EQ(takes_cpu(), "");
  EXPECT_THAT(choosing({kCuda}), FailsWith("this build has no CUDA back end"));
  add_card("0x10de", "0x030000");
  EXPECT_THAT(takes_cpu(), HasSubstr("this build has no CUDA back end"));
  write("dev/nvidiactl");
  EXPECT_THAT(choosing({kAuto}), FailsWith("pass --device cpu"));
}

TEST_F(DeviceChoiceTest, AGpuIsChosenByItsNumber) {
  survey_.list_gpus = [] { return std::vector<cuda::DeviceInfo>{{0, "First"}, {1, "Second"}}; };
  EXPECT_EQ(choosing({kAuto})().gpu.value().name, "First");
  EXPECT_EQ(choosing({kCuda, 1})().gpu.value().name, "Second");
  EXPECT_THAT(choosing({kCuda, 2}),
              FailsWith("no cuda:2; this machine has cuda:0 (First), cuda:1 (Second)"));
}

TEST(StartUp, AFailedCheckStopsItByName) {
  const auto make = [] { return cpu::make_backend(cpu::reference_kernels(), 1); };
  std::vector<checks::Check> list{{.name = "sound", .run = [](Backend&) {}}};
  EXPECT_NE(start_device("card", make, list).backend, nullptr);
  EXPECT_EQ(start_device("card", make, list).inexactness, std::nullopt);
  list.push_back({.name = "bits", .run = [](Backend&) { throw checks::Inexact("a last bit"); }});
  EXPECT_EQ(start_device("card", make, list).inexactness, "bits: a last bit");
  list.push_back(
      {.name = "products", .run = [](Backend&) { throw checks::Failure("1 is not 2"); }});
  EXPECT_THAT([&] { start_device("card", make, list); },
              FailsWith("card failed the start-up check products: 1 is not 2"));
}

}  // namespace
}  // namespace ternd
