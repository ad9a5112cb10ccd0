#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/message.h"
#include "kernels/checks/check.h"
#include "kernels/drivers/drivers.h"

// Decides which device a model runs on, and opens it once it has passed its start-up checks.
namespace ternd {

struct DeviceName {
  std::string driver;        // a Driver's name
  std::optional<int> index;  // if unset, its first device

  bool operator==(const DeviceName&) const = default;
};

// The shares and `main` go by the GPUs that are named. With `auto`, or a driver's name alone, they
// go by that driver's.
struct DeviceRequest {
  std::vector<DeviceName> named;  // none for `auto`
  bool has_gpu_layers = true;     // if not, a GPU that could be used is passed over
  std::vector<double> shares;     // of the layers; a GPU beyond their end has none
  std::optional<int> main;
  bool is_one_card = false;  // only the main one is used
};

// Reads "auto", a driver's name, or GPUs with commas between, such as "cuda:1" or "CUDA0,CUDA1".
// "none" is the CPU.
DeviceRequest parse_device(std::string_view text);

struct Device {
  const Driver* driver = nullptr;
  DeviceInfo info;
  double share = 0;  // of the layers, if the request gives any

  bool is_gpu() const { return driver->is_gpu; }
  std::string memory_name() const;  // as DeviceBytes has it: "RAM", or such as "cuda:0"
  std::string label() const;        // such as "cuda:0 (NVIDIA GeForce RTX 3090 Ti)"
};

Device cpu_device();

// What there is to choose from. Tests make up their own.
struct DeviceSurvey {
  std::span<const Driver> drivers = ternd::drivers();
  std::filesystem::path root = "/";  // holds /sys, /dev and /proc
};

struct DeviceChoice {
  Device device = cpu_device();        // the main one
  std::optional<UserMessage> warning;  // why a card that the machine has goes unused
  bool is_on_trial = false;            // `auto` keeps it only for a model that CardTrial admits
  std::vector<Device> others;  // more GPUs, in the order in which they run before the main one
  bool may_choose = false;     // a model takes only as many of the GPUs as it needs

  std::vector<Device> all() const;  // the main one first
};

// `auto` takes the first driver's GPUs that have memory of their own, and otherwise the CPU.
// Throws an Error
// with the reason if the GPU that was asked for cannot be used. To ask for `auto` is to ask for any
// card that is present, so a broken driver is an error too, unless the driver is optional.
DeviceChoice choose_device(const DeviceRequest& request, const DeviceSurvey& survey = {});

// By default the CPU runs a thread on each usable core, and the fastest kernels that pass their
// start-up check. Throws a DeviceError if a GPU cannot be opened.
std::unique_ptr<Backend> open_device(const Device& device, CpuOptions options = {});

// For the log: why those default kernels are slower than they might be.
const std::vector<std::string>& cpu_kernel_warnings();

struct StartedDevice {
  std::shared_ptr<Backend> backend;
  // Set if the device's results are right but their last bits depend on the batch. It names the
  // check that showed this.
  std::optional<std::string> inexactness;
};

// Opens a GPU once none of the checks, each on a fresh back end, has found a wrong value. Throws an
// Error that gives the reason, and names the check if one fails.
StartedDevice start_device(const Device& device, std::span<const checks::Check> checks);

}  // namespace ternd
