#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/interface/runner.h"

namespace ternd::perplexity {

// Equal stretches of a text, each read from an empty cache. As in llama.cpp, only the predictions
// made in a window's second half are scored.
struct Windows {
  static constexpr int kMinLength = 4;

  // Drops what is left over after the last whole window. `bos` replaces each one's first token.
  // Throws an Error if the text does not fill one window.
  static Windows cut(std::vector<Token> text, int length, std::optional<int> max_count,
                     std::optional<Token> bos);

  int count() const { return static_cast<int>(tokens.size() / length); }
  int first_scored_row() const { return length / 2; }
  int64_t scored_rows() const { return int64_t{count()} * (length - 1 - first_scored_row()); }

  std::vector<Token> tokens;
  int length = 0;
};

// Takes a row's logits, which it may not keep, and the token that the text has next.
using RowVisitor = std::function<void(std::span<const float> logits, Token next)>;
using Progress = std::function<void(double fraction)>;

// Gives `visit` every scored row, in order. It uses the runner's pages as its own.
void run_windows(Runner& runner, const Windows& windows, const RowVisitor& visit,
                 const Progress& on_progress = {});

// The pages that hold the keys and values of one window.
int window_pages(const RunnerLimits& limits, int length);

}  // namespace ternd::perplexity
