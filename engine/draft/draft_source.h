#pragma once

// engine/draft has the drafters that use weights: a second, smaller model (model_drafter.h), a
// multi-token prediction head (mtp_drafter.h) and DFlash (dflash_drafter.h). This file chooses
// among them. How much they draft is decided in engine/speculation.

#include <optional>

#include "engine/architectures/dflash.h"
#include "engine/architectures/model_spec.h"
#include "engine/gguf/file.h"
#include "engine/interface/draft_kind.h"

namespace ternd {

// What the user asked for.
struct DraftOptions {
  bool verifies = true;  // false turns all speculation off, lookup too
  DraftKind kind = DraftKind::kNone;
  const gguf::File* file = nullptr;  // a draft model, a separate MTP head or a DFlash drafter
  bool file_is_optional = false;     // it came with the model, and the user did not name it

  bool is_optional() const { return kind == DraftKind::kAuto && (!file || file_is_optional); }
};

// The weights that will draft.
struct DraftSource {
  DraftKind kind = DraftKind::kNone;  // never kAuto
  const gguf::File* file = nullptr;   // may be the target's
  ModelSpec spec;                     // of the draft model or the MTP head
  std::optional<DflashSpec> dflash;
  // Beside DFlash, the target's own MTP head may draft too. This is then the target's file, and
  // `spec` describes that head.
  const gguf::File* rival_file = nullptr;

  // The file of the MTP head that will draft, if one will.
  const gguf::File* head_file() const { return kind == DraftKind::kMtp ? file : rival_file; }
};

// Reads no weights. Throws an Error if what was asked for is absent or does not suit the target.
DraftSource choose_draft(const gguf::File& target, const ModelSpec& model,
                         const DraftOptions& options);

}  // namespace ternd
