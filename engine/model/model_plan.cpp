#include "engine/model/model_plan.h"

#include "engine/draft/draft_loader.h"
#include "engine/error.h"

namespace ternd {

ModelPlan plan_model(const gguf::File& file, const MemoryOptions& memory,
                     const DraftOptions& speculation, int64_t available_bytes) {
  ModelPlan plan{.config = read_model_config(file)};
  if (is_only_mtp_head(file, plan.config)) {
    fail("the file holds only an MTP head; pass it with -md, and its model with -m");
  }
  plan.draft = choose_draft(file, plan.config, speculation);
  bool verifies = speculation.verifies;
  while (true) {
    const MemoryNeeds needs = memory_needs(file, plan.config, memory, verifies,
                                           draft_needs(plan.draft, plan.config, memory));
    try {
      plan.memory = plan_memory(needs, plan.config, memory, available_bytes);
      return plan;
    } catch (const Error&) {
      if (!speculation.is_optional() || !verifies) throw;
    }
    if (plan.draft.kind == DraftKind::kMtp) {
      plan.draft = {};
      plan.notes.emplace_back("the MTP head is not loaded, since the model would not fit with it");
    } else {
      verifies = false;
      plan.notes.emplace_back("speculation is off, since the model would not fit with it");
    }
  }
}

}  // namespace ternd
