#include "engine/load/device_choice.h"

#include <algorithm>
#include <new>

#include "engine/base/host.h"
#include "engine/base/values.h"
#include "engine/load/device_bytes.h"
#include "kernels/check.h"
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

std::vector<Device> list_cards(const Driver& driver) {
  std::vector<Device> cards;
  for (const DeviceInfo& info : driver.list()) {
    if (!info.shares_ram && info.fault.empty()) cards.push_back({&driver, info});
  }
  return cards;
}

std::vector<Device> find_optional_cards(const Driver& driver,
                                        const std::filesystem::path& root) try {
  if (!driver.is_built() || driver.find_cards(root) == CardSign::kNone) return {};
  return list_cards(driver);
} catch (const DeviceError&) {
  return {};
}

bool has_shares(const DeviceRequest& request) {
  return !request.is_one_card &&
         std::ranges::any_of(request.shares, [](double share) { return share > 0; });
}

// `usual` is the main GPU unless the request says otherwise.
DeviceChoice arrange(std::vector<Device> cards, int usual, const DeviceRequest& request) {
  const auto refuse = [&](const UserMessage& fault) {
    std::string labels;
    for (const Device& card : cards) labels += (labels.empty() ? "" : ", ") + card.label();
    throw SettingError(fault + fmt::format(", but there {} only {} to choose from: {}",
                                           cards.size() > 1 ? "are" : "is", cards.size(), labels));
  };
  const int count = static_cast<int>(cards.size());
  if (request.main >= count)
    refuse(setting::kMainGpu + fmt::format(" is {}, counted from 0", *request.main));
  for (int i = 0; has_shares(request) && i < std::ssize(request.shares); ++i) {
    if (request.shares[i] == 0) continue;
    if (i >= count) refuse(setting::kTensorSplit + fmt::format(" has a share for {} GPUs", i + 1));
    cards[i].share = request.shares[i];
    usual = i;
  }
  const int main = request.main.value_or(usual);
  DeviceChoice choice{cards[main]};
  for (int i = 0; i < count && !request.is_one_card; ++i) {
    if (i != main && (cards[i].share > 0 || !has_shares(request)))
      choice.others.push_back(cards[i]);
  }
  return choice;
}

DeviceChoice offer(const std::vector<Device>& cards, const DeviceRequest& request) {
  const Driver& driver = *cards.front().driver;
  const auto largest =
      std::ranges::max_element(cards, {}, [](const Device& card) { return card.info.bytes; });
  DeviceChoice choice =
      arrange(cards, driver.is_optional ? static_cast<int>(largest - cards.begin()) : 0, request);
  choice.may_choose = !has_shares(request);
  choice.is_on_trial = driver.is_optional;
  return choice;
}

DeviceChoice choose_named(const DeviceRequest& request, const DeviceSurvey& survey) {
  std::vector<Device> cards;
  for (const DeviceName& name : request.named) {
    const auto driver = std::ranges::find(survey.drivers, name.driver, &Driver::name);
    TERND_CHECK(driver != survey.drivers.end());
    const Device& card = cards.emplace_back(find_device(*driver, name.index.value_or(0)));
    if (request.named.size() > 1 && card.info.shares_ram) {
      fail("{} has no memory of its own, so it cannot be one of several GPUs", card.label());
    }
  }
  if (!cards.front().is_gpu()) return {};
  if (cards.size() > 1 || request.named.front().index || cards.front().info.shares_ram) {
    return arrange(cards, request.is_one_card ? 0 : static_cast<int>(cards.size()) - 1, request);
  }
  DeviceChoice choice = arrange(list_cards(*cards.front().driver), 0, request);
  if (!has_shares(request)) choice.others.clear();
  return choice;
}

// llama-server calls the first GPU CUDA0 or Vulkan0.
DeviceName parse_device_name(std::string_view text) {
  const std::string word = lower_case(text);
  std::string names;
  for (const Driver& driver : drivers()) {
    const std::string name(driver.name);
    if (word == name) return {name};
    if (driver.is_gpu && word.starts_with(name) &&
        word.find_first_of(":0123456789") == name.size()) {
      return {name,
              parse_int(text.substr(name.size() + (word[name.size()] == ':' ? 1 : 0)), 0, 1023)};
    }
    names += name + ", ";
  }
  fail("expected one of auto, {}not '{}'", names, printable(text));
}

DeviceChoice choose_automatically(const DeviceRequest& request, const DeviceSurvey& survey) {
  std::vector<std::pair<const Driver*, std::string>> unusable;
  for (const Driver& driver : survey.drivers) {
    if (driver.is_optional) continue;
    try {
      if (!driver.is_built()) throw DeviceError("it is not built");
      if (const auto cards = list_cards(driver); !cards.empty()) return offer(cards, request);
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
    if (const auto cards = find_optional_cards(driver, survey.root); !cards.empty())
      return offer(cards, request);
  }
  return cpu;
}

}  // namespace

DeviceRequest parse_device(std::string_view text) {
  if (lower_case(text) == "auto") return {};
  if (lower_case(text) == "none") return parse_device("cpu");
  const std::vector<std::string_view> items = split_list(text, ',');
  if (items.size() <= 1) return {{parse_device_name(items.empty() ? text : items.front())}};
  DeviceRequest request;
  for (const std::string_view item : items) {
    if (item.find_first_of("0123456789") == std::string_view::npos) {
      fail("a list holds GPUs with their numbers, such as cuda:0,cuda:1, and not '{}'",
           printable(item));
    }
    const DeviceName name = parse_device_name(item);
    if (std::ranges::count(request.named, name) > 0) fail("'{}' is named twice", printable(item));
    request.named.push_back(name);
  }
  return request;
}

std::vector<Device> DeviceChoice::all() const {
  std::vector<Device> devices{device};
  devices.insert(devices.end(), others.begin(), others.end());
  return devices;
}

std::string Device::memory_name() const {
  return info.shares_ram ? kRam : fmt::format("{}:{}", driver->name, info.index);
}

std::string Device::label() const {
  return fmt::format("{}:{} ({})", driver->name, info.index, info.name);
}

Device cpu_device() { return find_device(drivers().front(), 0); }

DeviceChoice choose_device(const DeviceRequest& request, const DeviceSurvey& survey) {
  DeviceChoice choice =
      request.named.empty() ? choose_automatically(request, survey) : choose_named(request, survey);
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
