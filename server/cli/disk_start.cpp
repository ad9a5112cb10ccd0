#include "server/cli/disk_start.h"

#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "engine/disk/disk_tier.h"

namespace ternd {
namespace {

void log_disk_change(const std::string& cause) {
  if (cause.empty()) return spdlog::info("the disk tier is on again");
  spdlog::warn("the disk tier is off, and will be tried again: {}", printable(cause));
}

}  // namespace

std::shared_ptr<DiskTier> start_disk_tier(const Config& config) {
  if (config.disk.bytes == 0) return nullptr;
  const std::filesystem::path folder = disk_tier_folder(config.cache_dir);
  spdlog::info("disk tier: up to {} in {}", format_size(config.disk.bytes),
               printable(folder.string()));
  return std::make_shared<DiskTier>(
      DiskTierOptions{.folder = folder, .limits = config.disk, .on_change = log_disk_change});
}

}  // namespace ternd
