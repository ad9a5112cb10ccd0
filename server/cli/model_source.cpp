#include "server/cli/model_source.h"

#include <optional>

#include "engine/error.h"
#include "server/cli/progress_bar.h"
#include "server/hub/pull.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// A container sees the host's driver under /proc, but only the device files that it was given.
// WSL has no such files, and brings the driver's library instead.
bool has_nvidia_gpu() {
  std::error_code ignored;
  return fs::exists("/dev/nvidiactl", ignored) ||
         fs::exists("/usr/lib/wsl/lib/nvidia-smi", ignored);
}

}  // namespace

fs::path fetch_model(const Config& config) {
  if (config.model.empty()) fail("no model was named; pass -m FILE or -hf OWNER/REPO");
  if (!is_hub_name(config.model)) return config.model;
  std::optional<ProgressBar> bar;
  const auto show = [&](const std::string& task, int64_t done, int64_t total) {
    if (!bar) bar.emplace(task);
    bar->update_bytes(done, total);
    if (done >= total) bar.reset();
  };
  return hub::pull(parse_hub_name(config.model), config.cache_dir, show);
}

void check_device(const Config& config) {
  if (config.device == Device::kCuda) fail("this build has no CUDA back end; pass --device cpu");
  if (config.device == Device::kAuto && has_nvidia_gpu()) {
    fail("this machine has an NVIDIA GPU, but this build has no CUDA back end; pass --device cpu");
  }
}

}  // namespace ternd
