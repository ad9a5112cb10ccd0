#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/commands/inspect/model_report.h"
#include "engine/gguf/file.h"
#include "engine/load/loader.h"
#include "server/cli/model_loading.h"
#include "server/config/config.h"
#include "server/models/chosen_template.h"
#include "server/models/served_model.h"

namespace ternd {

// The model that the settings name, fetched, loaded and running in an engine.
class RunningModel {
 public:
  explicit RunningModel(const Config& config);
  RunningModel(const RunningModel&) = delete;
  RunningModel& operator=(const RunningModel&) = delete;

  const ServedModel& served() const { return served_; }
  const LoadedModel& loaded() const { return loaded_; }  // its runner belongs to the engine
  bool has_own_template() const { return !template_.is_fallback; }

 private:
  RunningModel(const Config& config, const gguf::File& file);

  // What is quick to build comes first, so that its faults are reported before a long load.
  Tokenizer tokenizer_;
  ChosenTemplate template_;
  LoadedModel loaded_;
  Engine engine_;
  ServedModel served_;
};

}  // namespace ternd
