#include "server/cli/chosen_projector.h"

#include <spdlog/spdlog.h>

#include "engine/base/error.h"

namespace ternd {

ChosenProjector::ChosenProjector(const std::optional<std::filesystem::path>& path,
                                 const Config& config)
    : settings_(config.projector) {
  try {
    if (path) file_ = gguf::File::open_any_types(*path);
  } catch (const Error& error) {
    if (!settings_.path.empty()) throw;
    spdlog::warn("the projector is not used: {}", error.what());
  }
}

ProjectorOptions ChosenProjector::options() const {
  return {.file = file_ ? &*file_ : nullptr,
          .is_optional = settings_.path.empty(),
          .on_gpu = settings_.on_gpu,
          .least_tokens = settings_.least_tokens,
          .most_tokens = settings_.most_tokens};
}

}  // namespace ternd
