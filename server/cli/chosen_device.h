#pragma once

#include "engine/load/device_choice.h"
#include "server/config/config.h"

namespace ternd {

// The device that the settings ask for, or that `auto` takes. Throws an Error if it cannot be used,
// so a command calls this before a long download.
Device chosen_device(const Config& config);

enum class StartUpChecks { kRun, kSkip };

// Opens that device if it is a GPU. Otherwise it gives no back end, and logs what the CPU ignores.
StartedDevice start_gpu(const Config& config, StartUpChecks start_up);

}  // namespace ternd
