#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/draft/draft_source.h"
#include "engine/interface/model_kind.h"
#include "engine/load/memory_plan.h"
#include "engine/load/projector_plan.h"

namespace ternd {

ModelKind model_kind(const ModelSpec& model);

// Throws an Error that names the command if the model is an embedder or a ranker.
void require_generator(const ModelSpec& model, std::string_view command);

// Everything that is decided about a model before its weights are read.
struct ModelPlan {
  ModelSpec spec;
  DraftSource draft;
  MemoryPlan memory;
  std::vector<UserMessage> notes;          // for the log: what was left out, and why
  std::optional<ProjectorPlan> projector;  // the memory plan counts it
};

// Speculation that was not asked for is dropped if the model would not fit with it. If the model
// still does not fit on a GPU, experts and then layers go to the CPU, unless the options place
// them. A projector that the options do not place changes none of that: it goes where the model
// leaves room. Throws an Error for a model, a draft or a projector that is unsupported or too
// large.
ModelPlan plan_model(const gguf::File& file, const MemoryOptions& memory,
                     const DraftOptions& speculation, std::span<const DeviceMemory> devices,
                     const ProjectorOptions& projector = {});

}  // namespace ternd
