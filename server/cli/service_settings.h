#pragma once

#include <filesystem>
#include <vector>

#include "server/config/merge.h"

namespace ternd {

// What a command looks for among the installed service's files. A command that would add files
// there has none of these, since the service could not change what another user made.
enum class ServiceData {
  kNone,
  kLedger,
  kDiskTier,
  kWithItsSettings,  // both folders, but only if the command is given the service's settings file
};

// As `merge_config`. Where nothing names the folder of `wanted`, it gives the service's settings
// and folders if `file` is the service's, or if there is no file and the user has no such data.
Config merge_config_or_services(const std::vector<Assignment>& flags, std::filesystem::path file,
                                Purpose purpose, ServiceData wanted);

// Throws an Error that says what to do if `folder` is the service's, and closed to this user.
void check_service_access(const std::filesystem::path& folder);

}  // namespace ternd
