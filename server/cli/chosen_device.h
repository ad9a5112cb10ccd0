#pragma once

#include <vector>

#include "engine/gguf/file.h"
#include "engine/load/card_choice.h"
#include "engine/load/device_bytes.h"
#include "server/config/config.h"

namespace ternd {

// The devices that the settings ask for, or that `auto` offers. Throws an Error if they cannot be
// used, so a command calls this before a long download. The answer of `auto` may then change once
// the model is there to be measured; `file` stands for a model that is not on disk.
DeviceChoice chosen_devices(const Config& config, const gguf::File* file = nullptr);

// The main one of those.
Device chosen_device(const Config& config, const gguf::File* file = nullptr);

// Those that a model was planned for, if this is its part of the memory.
std::vector<Device> allotted_devices(const Config& config, const DeviceBytes& allotment);

// Logs why a GPU goes unused, and the settings that the chosen device ignores.
void log_ignored_settings(const Config& config);

// Opens a GPU. A process runs its start-up checks only once.
StartedDevice start_checked(const Device& device);

// Opens a GPU to measure it. If that fails, the second function logs why and gives 0.
int64_t free_bytes_of(const Device& device);
int64_t free_bytes_or_none(const Device& device);

}  // namespace ternd
