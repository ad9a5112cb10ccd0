#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/draft/draft_source.h"
#include "engine/load/memory_plan.h"
#include "server/config/config.h"

namespace ternd {

// The draft file that the settings name, if any, open until its weights are loaded.
class ChosenDraft {
 public:
  explicit ChosenDraft(const std::optional<std::filesystem::path>& path);

  // Points into this object.
  DraftOptions options(const Config& config) const;

 private:
  std::optional<gguf::File> file_;
};

// Such as "an MTP head (430 MiB of weights) and n-gram lookup, 0 to 31 tokens a step".
std::string describe_speculation(const Config& config, DraftKind kind, const MemoryPlan& plan);

}  // namespace ternd
