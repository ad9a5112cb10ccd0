#include "server/cli/chosen_draft.h"

#include <fmt/format.h>

#include <vector>

#include "engine/base/values.h"

namespace ternd {

// The tensor types are checked later, since a DFlash file may have a list of integers.
ChosenDraft::ChosenDraft(const std::optional<std::filesystem::path>& path) {
  if (path) file_ = gguf::File::open_any_types(*path);
}

DraftOptions ChosenDraft::options(const Config& config) const {
  const SpeculationOptions& speculation = config.engine.speculation;
  const bool has_source = speculation.lookup || config.draft_kind != DraftKind::kNone;
  return {.verifies = has_source && speculation.max_tokens > 0,
          .kind = config.draft_kind,
          .file = file_ ? &*file_ : nullptr,
          .file_is_optional = config.draft_model.empty()};
}

std::string describe_speculation(const Config& config, DraftKind kind, const MemoryPlan& plan) {
  if (plan.needs.verified_rows == 0) return "off";
  const SpeculationOptions& speculation = config.engine.speculation;
  const DraftNeeds& needs = plan.needs.draft;
  std::vector<std::string> sources;
  if (kind == DraftKind::kModel) {
    sources.push_back(fmt::format("a draft model ({} of weights, up to {} of cache)",
                                  format_size(needs.weight_bytes),
                                  format_size(plan.pages * needs.own_page_bytes)));
  } else if (kind == DraftKind::kMtp) {
    sources.push_back(fmt::format("an MTP head ({} of weights)", format_size(needs.weight_bytes)));
  } else if (kind == DraftKind::kDflash) {
    sources.push_back(fmt::format("a DFlash drafter{} ({} of weights)",
                                  needs.has_rival ? " with the MTP head" : "",
                                  format_size(needs.weight_bytes)));
  }
  if (speculation.lookup) sources.emplace_back("n-gram lookup");
  return fmt::format("{}, {} to {} tokens a step", fmt::join(sources, " and "),
                     speculation.min_tokens, speculation.max_tokens);
}

}  // namespace ternd
