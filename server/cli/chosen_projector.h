#pragma once

#include <filesystem>
#include <optional>

#include "engine/gguf/file.h"
#include "engine/load/projector_plan.h"
#include "server/config/config.h"

namespace ternd {

// The projector's file, if there is one, open until its weights are loaded.
class ChosenProjector {
 public:
  // Keeps `config`. Throws an Error only for a file that the settings name.
  ChosenProjector(const std::optional<std::filesystem::path>& path, const Config& config);

  // Points into this object.
  ProjectorOptions options() const;

 private:
  const ProjectorSettings& settings_;
  std::optional<gguf::File> file_;
};

}  // namespace ternd
