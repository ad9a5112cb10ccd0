#include "server/cli/model_loading.h"

#include <spdlog/spdlog.h>

#include "server/cli/chosen_device.h"
#include "server/cli/chosen_draft.h"
#include "server/cli/model_source.h"
#include "server/cli/progress_bar.h"
#include "server/config/values.h"

namespace ternd {

LoadedModel load_with_memory(const gguf::File& file, const Config& config,
                             const MemoryOptions& memory) {
  const std::shared_ptr<Backend> gpu = open_gpu(config, StartUpChecks::kRun);
  const ChosenDraft draft(fetch_draft(config));
  ProgressBar bar("loading");
  ProgressBar calibration_bar("calibrating the cache");
  LoadedModel model = load_model(
      file, {.memory = memory,
             .speculation = draft.options(config),
             .threads = config.threads,
             .on_progress = [&](double done) { bar.update(done); },
             .on_calibration_progress = [&](double done) { calibration_bar.update(done); },
             .gpu = gpu});
  for (const std::string& warning : model.kernel_warnings) spdlog::warn(warning);
  for (const std::string& note : model.notes) spdlog::warn(note);
  if (const int pages = model.memory.ram_tier_pages; pages > 0) {
    spdlog::info("RAM tier: {} tokens in {}, for idle and paused sequences",
                 int64_t{pages} * kPageTokens, format_size(pages * model.memory.needs.page_bytes));
  }
  return model;
}

LoadedModel load_weights(const gguf::File& file, const Config& config) {
  MemoryOptions memory = config.memory;
  memory.ram_tier = {};
  return load_with_memory(file, config, memory);
}

}  // namespace ternd
