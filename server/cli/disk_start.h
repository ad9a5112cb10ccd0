#pragma once

#include <memory>

#include "server/config/config.h"

namespace ternd {

class DiskTier;

// Gives null if the settings ask for no disk tier. Whatever later befalls it goes to the log.
std::shared_ptr<DiskTier> start_disk_tier(const Config& config);

}  // namespace ternd
