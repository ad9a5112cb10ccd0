#pragma once

#include <string>
#include <vector>

#include "engine/gguf/file.h"
#include "engine/load/device_choice.h"
#include "server/config/config.h"

namespace ternd {

// The device that the settings ask for, or that `auto` takes. Throws an Error if it cannot be used,
// so a command calls this before a long download. The answer of `auto` may then change once
// the model is there to be measured; `file` stands for a model that is not on disk.
Device chosen_device(const Config& config, const gguf::File* file = nullptr);

// That device, and then the CPU if it is a GPU: the devices that a model is planned for.
std::vector<Device> planned_devices(const Config& config);

// The names of those devices' memories.
std::vector<std::string> memory_names(const Config& config);

enum class StartUpChecks { kRun, kSkip };

// Opens that device if it is a GPU. Otherwise it gives no back end, and logs what the CPU ignores.
// A process runs a GPU's checks only once.
StartedDevice start_gpu(const Config& config, StartUpChecks start_up);

}  // namespace ternd
