#include "server/config/speculation.h"

#include <algorithm>
#include <sstream>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/config.h"

namespace ternd {
namespace {

struct DraftType {
  std::string_view name;
  DraftKind kind;
};

// The longer names are llama-server's.
constexpr DraftType kDraftTypes[] = {
    {"draft", DraftKind::kModel},   {"draft-simple", DraftKind::kModel},
    {"mtp", DraftKind::kMtp},       {"draft-mtp", DraftKind::kMtp},
    {"dflash", DraftKind::kDflash}, {"draft-dflash", DraftKind::kDflash},
    {"dspark", DraftKind::kDflash}, {"draft-dspark", DraftKind::kDflash}};

void add_speculation_type(Config& config, const std::string& name) {
  if (name == "ngram" || name.starts_with("ngram-")) {
    config.engine.speculation.lookup = true;
    return;
  }
  const auto kind = std::ranges::find(kDraftTypes, name, &DraftType::name);
  if (kind == std::end(kDraftTypes)) {
    fail("expected one of auto, none, draft, mtp, dflash, ngram, not '{}'", printable(name));
  }
  if (config.draft_kind != DraftKind::kNone) {
    fail("only one of draft, mtp and dflash can be named; auto uses a DFlash file and an MTP head");
  }
  config.draft_kind = kind->kind;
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
    config.notes.emplace_back(
        "-md is ignored, since --spec-type has none of draft, mtp and dflash");
    config.draft_model.clear();
  }
}

}  // namespace ternd
