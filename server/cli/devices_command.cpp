#include "server/cli/commands.h"

#include <fmt/format.h>

#include <memory>

#include "engine/base/host.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "engine/load/device_choice.h"
#include "kernels/device_error.h"

namespace ternd {
namespace {

// A device, or a driver that has none.
struct ListedDevice {
  std::string option;  // for --device
  DeviceInfo info;
};

std::vector<ListedDevice> list_every_device() {
  std::vector<ListedDevice> listed;
  for (const Driver& driver : drivers()) {
    const std::string name(driver.name);
    try {
      if (!driver.is_built())
        throw DeviceError(fmt::format("this build has no {} back end", driver.title));
      for (DeviceInfo& info : driver.list()) {
        if (info.shares_ram && (info.bytes == 0 || info.bytes > total_memory_bytes()))
          info.bytes = total_memory_bytes();
        listed.push_back({driver.is_gpu ? fmt::format("{}:{}", name, info.index) : name, info});
      }
    } catch (const DeviceError& error) {
      listed.push_back({name, {.fault = error.what()}});
    }
  }
  return listed;
}

std::string describe_device(const ListedDevice& device) {
  const DeviceInfo& info = device.info;
  const std::string name = printable(info.name);
  if (!info.fault.empty())
    return (name.empty() ? "" : name + ": ") + "cannot be used: " + info.fault;
  if (!info.shares_ram) return fmt::format("{}, with {} of its own", name, format_size(info.bytes));
  return fmt::format("{}, with {} of RAM{}", name, format_size(info.bytes),
                     device.option == "cpu" ? "" : "; used only when it is named");
}

void print_devices(bool as_json) {
  boost::json::array report;
  for (const ListedDevice& device : list_every_device()) {
    const DeviceInfo& info = device.info;
    if (!as_json) fmt::print("{:<10}{}\n", device.option, describe_device(device));
    report.push_back(boost::json::object{
        {"device", device.option},
        {"name", to_valid_utf8(info.name)},
        {"bytes", info.bytes},
        {"shares_ram", info.shares_ram},
        {"fault", info.fault.empty() ? boost::json::value() : boost::json::value(info.fault)}});
  }
  if (as_json) fmt::print("{}\n", json_text(report));
}

}  // namespace

Command devices_command() {
  const auto as_json = std::make_shared<bool>(false);
  return {.name = "devices",
          .summary = "List each device with its memory, or why it cannot be used",
          .example = "ternd devices",
          .options = {{"--json", "", "Print the list as JSON",
                       [as_json](const std::string& text) { *as_json = parse_boolean(text); }}},
          .run = [as_json] { print_devices(*as_json); }};
}

}  // namespace ternd
