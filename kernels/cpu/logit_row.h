#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "kernels/sampling_noise.h"
#include "kernels/types.h"

namespace ternd::cpu {

// A place in the order of a row's tokens: likeliest first, and ties to the lowest token. Every
// truncation keeps a prefix of that order, so the first place that it drops describes it.
struct Rank {
  float logit = 0;
  Token token = 0;

  // The place that follows every token whose logit is `logit` or more.
  static constexpr Rank below(float logit) { return {logit, std::numeric_limits<Token>::max()}; }

  // The place that follows every token but the banned ones.
  static constexpr Rank last() { return below(std::numeric_limits<float>::lowest()); }

  constexpr Rank next() const { return {logit, token + 1}; }

  constexpr bool operator<(const Rank& other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }
};

// A copy of one row of logits, with the maximum of each block of tokens, so that a question about
// the likeliest tokens reads only the blocks that hold them.
class LogitRow {
 public:
  // NaN becomes minus infinity, which bans a token, and infinity becomes the largest float.
  static float sanitize(float logit);

  void assign(std::span<const float> logits);
  void set(Token token, float logit);
  void keep_only(std::span<const uint64_t> allowed);  // as in SampleRequest
  float operator[](Token token) const { return logits_[token]; }
  size_t capacity() const { return logits_.size(); }

  Rank first() const;

  // The first `count` tokens, or all that are not banned if those are fewer. The last of them comes
  // last, and the rest are in no order. The span is valid until the next call.
  std::span<Rank> top(int count);

  // Calls `visit` with the Rank of each token before `end`, in the order of their ids.
  template <typename Visit>
  void for_each_before(Rank end, Visit visit) const {
    for (int block = 0; block < blocks(); ++block) {
      if (!has_token_before(block, end)) continue;
      for (Token token = block * kBlockTokens; token < (block + 1) * kBlockTokens; ++token) {
        if (const Rank rank{logits_[token], token}; rank < end) visit(rank);
      }
    }
  }

  // The place that follows the tokens within `sigmas` standard deviations of `peak`.
  Rank end_of_sigmas(float peak, float sigmas) const;

  // The sum of exp(logit - peak) over the tokens before `end`, added in one fixed order.
  double mass(Rank end, float peak) const;

  // Of the tokens from `leader` to before `end`, the one with the largest logit / temperature +
  // noise. `leader` must be a token's place.
  Rank draw(Rank leader, Rank end, double temperature, const SamplingNoise& noise) const;

 private:
  static constexpr int kBlockTokens = 64;

  int blocks() const { return static_cast<int>(block_peaks_.size()); }
  bool has_token_before(int block, Rank end) const {
    return Rank{block_peaks_[block], block * kBlockTokens} < end;
  }
  void load_block(int block, const float* source);
  float floor_of_top(int count);

  std::vector<float> logits_;  // padded to whole blocks with banned tokens
  std::vector<float> block_peaks_;
  std::vector<Rank> selection_;
};

}  // namespace ternd::cpu
