#include "server/config/speculation.h"

#include <sstream>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/config.h"

namespace ternd {
namespace {

void add_speculation_type(Config& config, const std::string& name) {
  if (name == "ngram" || name.starts_with("ngram-")) {
    config.engine.speculation.lookup = true;
    return;
  }
  const bool is_model = name == "draft" || name == "draft-simple";
  if (!is_model && name != "mtp" && name != "draft-mtp") {
    fail("expected one of auto, none, draft, mtp, ngram, not '{}'", printable(name));
  }
  if (config.draft_kind != DraftKind::kNone) fail("only one of draft and mtp can be used");
  config.draft_kind = is_model ? DraftKind::kModel : DraftKind::kMtp;
}

}  // namespace

void set_speculation_type(Config& config, const std::string& text) {
  const std::string types = lower_case(text);
  if (types.empty()) fail("the value is empty");
  config.draft_kind = types == "auto" ? DraftKind::kAuto : DraftKind::kNone;
  config.engine.speculation.lookup = types == "auto";
  if (types == "auto" || types == "none") return;
  std::istringstream names(types);
  for (std::string name; std::getline(names, name, ',');) add_speculation_type(config, name);
}

void settle_speculation(Config& config) {
  const SpeculationOptions& options = config.engine.speculation;
  if (options.min_tokens > options.max_tokens) {
    fail("--spec-draft-n-min {} is more than --spec-draft-n-max {}", options.min_tokens,
         options.max_tokens);
  }
  if (config.draft_kind == DraftKind::kModel && config.draft_model.empty()) {
    fail("--spec-type draft needs a draft model; pass -md FILE");
  }
  if (config.draft_kind == DraftKind::kNone && !config.draft_model.empty()) {
    config.notes.emplace_back("-md is ignored, since --spec-type has neither draft nor mtp");
    config.draft_model.clear();
  }
}

}  // namespace ternd
