#pragma once

namespace ternd {

// Which weights, if any, guess tokens for the target model to verify.
enum class DraftKind {
  kNone,
  kModel,   // a second, smaller model
  kMtp,     // a multi-token prediction head
  kDflash,  // a DFlash, DFlash2 or DSpark file, which guesses a block of tokens at once
  kAuto,    // the draft file if there is one, or else the target's own head if it has one that fits
};

}  // namespace ternd
