#pragma once

#include <memory>

#include "engine/gguf/file.h"
#include "engine/load/loader.h"
#include "server/cli/model_loading.h"
#include "server/config/config.h"
#include "server/models/chosen_template.h"
#include "server/models/model_info.h"
#include "server/models/served_model.h"

namespace ternd {

// The model's sampling defaults. Throws an Error if those, or its default constraint, do not suit
// it.
SamplingParams checked_sampling(const Config& config, const gguf::File& file,
                                const Tokenizer& tokenizer);

// The model that the settings name, loaded and running in an engine.
class RunningModel {
 public:
  // `file` is that of `open_model_file`, and may be closed afterwards. With no `thread`, the engine
  // has one of its own.
  RunningModel(const Config& config, const gguf::File& file, const SharedLoad& shared = {},
               const std::shared_ptr<EngineThread>& thread = nullptr);
  RunningModel(const RunningModel&) = delete;
  RunningModel& operator=(const RunningModel&) = delete;

  const ServedModel& served() const { return served_; }
  const LoadedModel& loaded() const { return loaded_; }  // its runner belongs to the engine
  const ModelFacts& facts() const { return facts_; }
  bool has_own_template() const { return !template_.is_fallback; }

 private:
  // What is quick to build comes first, so that its faults are reported before a long load.
  Tokenizer tokenizer_;
  ChosenTemplate template_;
  SamplingParams sampling_;
  LoadedModel loaded_;
  ModelFacts facts_;
  Engine engine_;
  ServedModel served_;
};

}  // namespace ternd
