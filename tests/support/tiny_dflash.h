#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "engine/gguf/file.h"
#include "tests/support/files.h"

namespace ternd::test {

// Writes a DFlash drafter of random weights for a tiny model of the usual width and vocabulary with
// at least two layers. `type` is as in tiny_model.h. Variants are joined by '+':
//
//   plain         DFlash
//   selector      DFlash2
//   markov        DSpark, with a confidence head
//   noise         DSpark's noise levels
//   idle-anchor   DSpark's first row guesses nothing
//   old-names     the architecture "dspark", which has no tokenizer
//   window        both layers see 70 positions
//   long-window   the first layer sees 600, and the second everything
//   causal, yarn, own-tables, own-vocabulary (a head of 160 rows, with d2t)
//   early-taps    it reads only what enters the target's first two layers
void write_tiny_dflash(std::string_view type, std::string_view variants,
                       const std::filesystem::path& path);

class TinyDflash {
 public:
  TinyDflash(std::string_view type, std::string_view variants);

  std::filesystem::path path() const { return folder_ / "dflash.gguf"; }
  const gguf::File& file() const { return *file_; }

 private:
  TemporaryFolder folder_;
  std::optional<gguf::File> file_;
};

}  // namespace ternd::test
