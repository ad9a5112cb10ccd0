#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ternd {

// The name of the machine's own memory. A GPU's has the device's name, such as "cuda:0".
inline constexpr const char* kRam = "RAM";

// An amount of each kind of memory.
struct DeviceBytes {
  int64_t on(std::string_view device) const {
    const auto found = bytes.find(device);
    return found == bytes.end() ? 0 : found->second;
  }

  int64_t total() const {
    int64_t sum = 0;
    for (const auto& [device, amount] : bytes) sum += amount;
    return sum;
  }

  DeviceBytes& operator+=(const DeviceBytes& more) {
    for (const auto& [device, amount] : more.bytes) bytes[device] += amount;
    return *this;
  }

  DeviceBytes& operator-=(const DeviceBytes& less) {
    for (const auto& [device, amount] : less.bytes) bytes[device] -= amount;
    return *this;
  }

  bool is_within(const DeviceBytes& limit) const {
    for (const auto& [device, amount] : bytes) {
      if (amount > limit.on(device)) return false;
    }
    return true;
  }

  bool operator==(const DeviceBytes&) const = default;

  std::map<std::string, int64_t, std::less<>> bytes;
};

}  // namespace ternd
