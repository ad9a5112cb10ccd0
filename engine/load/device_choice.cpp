#include "engine/load/device_choice.h"

#include <algorithm>
#include <new>

#include "engine/base/host.h"
#include "engine/base/values.h"
#include "engine/load/device_bytes.h"
#include "kernels/checks/cpu_kernels.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

std::string not_built(const Driver& driver) {
  return fmt::format("this build has no {} back end", driver.title);
}

Device find_device(const Driver& driver, int index) try {
  if (!driver.is_built())
    throw SettingError(not_built(driver) + "; pass " + setting::kDevice + " cpu");
  std::string others;
  for (const DeviceInfo& info : driver.list()) {
    if (info.index == index) {
      if (!info.fault.empty())
        fail("{} cannot be used: {}", Device{&driver, info}.label(), info.fault);
      return {&driver, info};
    }
    others += (others.empty() ? "" : ", ") + Device{&driver, info}.label();
  }
  fail("there is no {}:{}; this machine has {}", driver.name, index, others);
} catch (const DeviceError& error) {
  fail("no GPU can be used: {}", error.what());
}

// For a driver that gave no device, because it is not built or for `reason`. Returns a warning if
// this build or container was given no access to the card. Throws if the card should have worked.
std::optional<UserMessage> explain_unused_card(const Driver& driver, std::string_view reason,
                                               const std::filesystem::path& root) {
  const CardSign sign = driver.find_cards ? driver.find_cards(root) : CardSign::kNone;
  if (sign == CardSign::kNone) return {};
  const std::string card = fmt::format("an {} GPU", driver.maker);
  if (!driver.is_built()) {
    const std::string cause = "this machine has " + card + ", but " + not_built(driver);
    if (sign == CardSign::kDeviceFiles)
      throw SettingError(cause + "; pass " + setting::kDevice + " cpu");
    return "the CPU is in use: " + cause;
  }
  // A container sees the host's bus, but only the device files that it was given.
  if (sign == CardSign::kOnBus && is_container(root)) {
    return fmt::format("the CPU is in use: the host has {}, but this container was given none",
                       card);
  }
  throw SettingError(fmt::format("this machine has {}, but it cannot be used: {}; ", card, reason) +
                     setting::kDevice + " cpu does without it");
}

// The one with the most memory of its own.
std::optional<Device> find_optional_card(const Driver& driver,
                                         const std::filesystem::path& root) try {
  if (!driver.is_built() || driver.find_cards(root) == CardSign::kNone) return {};
  std::optional<Device> best;
  for (const DeviceInfo& info : driver.list()) {
    if (info.shares_ram || !info.fault.empty()) continue;
    if (!best || info.bytes > best->info.bytes) best = {&driver, info};
  }
  return best;
} catch (const DeviceError&) {
  return {};
}

DeviceChoice choose_automatically(const DeviceSurvey& survey) {
  std::vector<std::pair<const Driver*, std::string>> unusable;
  for (const Driver& driver : survey.drivers) {
    if (driver.is_optional) continue;
    try {
      if (!driver.is_built()) throw DeviceError("it is not built");
      for (const DeviceInfo& info : driver.list()) {
        if (!info.shares_ram) return {{&driver, info}};
      }
    } catch (const DeviceError& error) {
      unusable.emplace_back(&driver, error.what());
    }
  }
  DeviceChoice cpu;
  for (const auto& [driver, reason] : unusable) {
    if (!cpu.warning) cpu.warning = explain_unused_card(*driver, reason, survey.root);
  }
  for (const Driver& driver : survey.drivers) {
    if (!driver.is_optional) continue;
    if (const auto card = find_optional_card(driver, survey.root))
      return {.device = *card, .is_on_trial = true};
  }
  return cpu;
}

}  // namespace

DeviceRequest parse_device(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "auto") return {};
  std::string names;
  for (const Driver& driver : drivers()) {
    const std::string name(driver.name);
    if (word == name) return {name};
    if (driver.is_gpu && word.starts_with(name + ':')) {
      return {name, parse_int(text.substr(name.size() + 1), 0, 1023)};
    }
    names += name + ", ";
  }
  fail("expected one of auto, {}not '{}'", names, printable(text));
}

std::string Device::memory_name() const {
  return info.shares_ram ? kRam : fmt::format("{}:{}", driver->name, info.index);
}

std::string Device::label() const {
  return fmt::format("{}:{} ({})", driver->name, info.index, info.name);
}

Device cpu_device() { return find_device(drivers().front(), 0); }

DeviceChoice choose_device(const DeviceRequest& request, const DeviceSurvey& survey) {
  const auto named = std::ranges::find(survey.drivers, request.driver, &Driver::name);
  DeviceChoice choice = named == survey.drivers.end()
                            ? choose_automatically(survey)
                            : DeviceChoice{find_device(*named, request.index)};
  if (request.has_gpu_layers || !choice.device.is_gpu()) return choice;
  return {.warning = "the CPU is in use, since " + setting::kGpuLayers + " is 0"};
}

std::unique_ptr<Backend> open_device(const Device& device, CpuOptions options) {
  if (!device.is_gpu()) {
    if (options.threads <= 0) options.threads = usable_cores();
    if (options.kernels.empty()) options.kernels = checks::kernel_choice().kernels->name;
  }
  return device.driver->open(device.info.index, options);
}

const std::vector<std::string>& cpu_kernel_warnings() { return checks::kernel_choice().warnings; }

StartedDevice start_device(const Device& device, std::span<const checks::Check> checks) try {
  StartedDevice started;
  for (const checks::Check& check : checks) {
    const std::unique_ptr<Backend> backend = open_device(device);
    try {
      check.run(*backend);
    } catch (const checks::Inexact& error) {
      if (!started.inexactness) started.inexactness = check.name + ": " + error.what();
    } catch (const std::runtime_error& error) {
      fail("{} failed the start-up check {}: {}; `ternd selftest` checks every kernel",
           device.label(), check.name, error.what());
    }
  }
  started.backend = open_device(device);
  return started;
} catch (const DeviceError& error) {
  fail("the GPU cannot be used: {}", error.what());
} catch (const std::bad_alloc&) {
  fail("{} cannot be used: other programs hold all of its memory", device.label());
}

}  // namespace ternd
