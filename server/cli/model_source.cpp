#include "server/cli/model_source.h"

#include <optional>

#include "engine/error.h"
#include "server/cli/progress_bar.h"
#include "server/hub/pull.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

fs::path fetch_gguf(const std::string& name, const fs::path& cache_dir) {
  if (!is_hub_name(name)) return name;
  std::optional<ProgressBar> bar;
  const auto show = [&](const std::string& task, int64_t done, int64_t total) {
    if (!bar) bar.emplace(task);
    bar->update_bytes(done, total);
    if (done >= total) bar.reset();
  };
  return hub::pull(parse_hub_name(name), cache_dir, show);
}

}  // namespace

fs::path fetch_model(const Config& config) {
  if (config.model.empty()) fail("no model was named; pass -m FILE or -hf OWNER/REPO");
  return fetch_gguf(config.model, config.cache_dir);
}

std::optional<fs::path> fetch_draft(const Config& config) {
  if (config.draft_model.empty()) return std::nullopt;
  return fetch_gguf(config.draft_model, config.cache_dir);
}

}  // namespace ternd
