#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "engine/load/loader.h"
#include "engine/model/lone_pages.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"
#include "tests/support/tiny_model.h"

namespace ternd::test {

// As in tests/tools/make_parity_fixtures.py.
std::vector<Token> parity_prompt(int length);

// A tiny model in a temporary file.
class TinyFile {
 public:
  TinyFile(std::string_view architecture, std::string_view type, std::string_view variants)
      : TinyFile(tiny_model(architecture, type, variants)) {}
  explicit TinyFile(const TinyModel& model);

  std::filesystem::path path() const { return folder_ / "model.gguf"; }
  const gguf::File& file() const { return file_; }

  // On one thread, with room for two LoneSequences.
  LoadedModel load(const DraftOptions& speculation, CacheType cache = CacheType::kF16) const;

 private:
  TemporaryFolder folder_;
  gguf::File file_;
};

// Drives a runner and its drafter by hand, with one sequence of up to 128 tokens. Each method gives
// the logits of its rows.
class LoneSequence {
 public:
  using Logits = std::vector<std::vector<float>>;

  // Sequences whose lanes differ have different pages.
  explicit LoneSequence(Runner& runner, int lane = 0);

  int length() const { return static_cast<int>(text_.size()); }

  Logits step(std::span<const Token> tokens) { return verify(tokens, 0); }

  // A step in which `rejected` wrong guesses follow the tokens.
  Logits verify(std::span<const Token> tokens, int rejected);

  // A pass for each token: the anchor, and then what stands in for the guesses. A drafter with a
  // pool keeps the anchor, so the next step must start with it.
  Logits draft(std::span<const Token> tokens);

  // For a plan that several sequences share. It does not count towards `length`.
  Segment segment(Position first, std::span<const Token> tokens,
                  std::span<const SampleRequest> samples) const;

 private:
  Runner& runner_;
  int lane_;
  LonePages pages_;
  std::vector<Token> text_;
  int drafter_length_ = 0;  // tokens that a drafter with a pool has read
};

}  // namespace ternd::test
