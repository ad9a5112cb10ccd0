#include "kernels/cpu/logit_row.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace ternd::cpu {
namespace {

// The compilers' generic vectors, at the width that every 64-bit processor has. Without fast-math
// they do not vectorize a float maximum or sum by themselves.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr int kLanes = 4;

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();

Floats load(const float* source) {
  Floats values;
  std::memcpy(&values, source, sizeof(values));
  return values;
}

constexpr Floats broadcast(float value) { return Floats{value, value, value, value}; }

// These functions give `bound` for a NaN.
Floats at_least(Floats values, Floats bound) { return values > bound ? values : bound; }
Floats at_most(Floats values, Floats bound) { return values < bound ? values : bound; }

Floats sanitize_lanes(Floats logits) {
  return at_most(at_least(logits, broadcast(kBanned)), broadcast(kLargest));
}

// exp(x) for x <= 0, to a few parts in ten million and exact at 0. It levels off at exp(-80), clear
// of the slow subnormals.
Floats exp_lanes(Floats x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const Floats twos = at_least(x, broadcast(-80)) * 1.44269504F;
  const Floats rounded = twos + kRounder;
  const Floats f = twos - (rounded - kRounder);
  // The Taylor series of 2^f, for |f| <= 1/2, split so that its halves run in parallel.
  const Floats square = f * f;
  const Floats low = (1.0F + f * 0.693147181F) + square * (0.240226507F + f * 0.0555041087F);
  const Floats high = (0.00961812911F + f * 0.00133335581F) + square * 0.000154035304F;
  const Integers exponent = std::bit_cast<Integers>(rounded) - std::bit_cast<int32_t>(kRounder);
  return (low + square * square * high) * std::bit_cast<Floats>((exponent + 127) << 23);
}

}  // namespace

float LogitRow::sanitize(float logit) { return sanitize_lanes(broadcast(logit))[0]; }

void LogitRow::assign(std::span<const float> logits) {
  const int size = static_cast<int>(logits.size());
  logits_.resize(round_up(size, kBlockTokens));
  block_peaks_.resize(divide_up(size, kBlockTokens));
  selection_.reserve(size);

  const int whole = size / kBlockTokens;
  for (int block = 0; block < whole; ++block) load_block(block, &logits[block * kBlockTokens]);
  if (whole == blocks()) return;
  float* const tail = &logits_[whole * kBlockTokens];
  std::fill_n(tail, kBlockTokens, kBanned);
  std::copy(logits.begin() + whole * kBlockTokens, logits.end(), tail);
  load_block(whole, tail);
}

void LogitRow::set(Token token, float logit) {
  logits_[token] = logit;
  const int block = token / kBlockTokens;
  load_block(block, &logits_[block * kBlockTokens]);
}

void LogitRow::keep_only(std::span<const uint64_t> allowed) {
  static_assert(kBlockTokens == 64, "a word of the mask is a block");
  for (int block = 0; block < blocks(); ++block) {
    float* const logits = &logits_[block * kBlockTokens];
    const uint64_t kept = block < std::ssize(allowed) ? allowed[block] : 0;
    if (kept == 0) {
      std::fill_n(logits, kBlockTokens, kBanned);
      block_peaks_[block] = kBanned;
    } else if (~kept != 0) {
      for (uint64_t bans = ~kept; bans != 0; bans &= bans - 1) {
        logits[std::countr_zero(bans)] = kBanned;
      }
      load_block(block, logits);
    }
  }
}

void LogitRow::load_block(int block, const float* source) {
  float* const target = &logits_[block * kBlockTokens];
  Floats peak = broadcast(kBanned);
  for (int i = 0; i < kBlockTokens; i += kLanes) {
    const Floats logits = sanitize_lanes(load(source + i));
    std::memcpy(target + i, &logits, sizeof(logits));
    peak = at_least(peak, logits);
  }
  block_peaks_[block] = std::max({peak[0], peak[1], peak[2], peak[3]});
}

Rank LogitRow::first() const {
  const auto peak = std::max_element(block_peaks_.begin(), block_peaks_.end());
  Token token = static_cast<Token>(peak - block_peaks_.begin()) * kBlockTokens;
  while (logits_[token] != *peak) ++token;
  return {*peak, token};
}

// A logit that the first `count` tokens all reach: `count` blocks each hold a token that does.
float LogitRow::floor_of_top(int count) {
  if (count > blocks()) return kBanned;
  selection_.clear();
  for (int block = 0; block < blocks(); ++block) selection_.push_back({block_peaks_[block], block});
  std::nth_element(selection_.begin(), selection_.begin() + count - 1, selection_.end());
  return selection_[count - 1].logit;
}

std::span<Rank> LogitRow::top(int count) {
  if (count <= 0) return {};
  const float floor = std::max(floor_of_top(count), Rank::last().logit);
  selection_.clear();
  Rank end = Rank::below(floor);
  int ties = 0;
  for (int block = 0; block < blocks(); ++block) {
    if (!has_token_before(block, end)) continue;
    for (Token token = block * kBlockTokens; token < (block + 1) * kBlockTokens; ++token) {
      const Rank rank{logits_[token], token};
      if (!(rank < end)) continue;
      selection_.push_back(rank);
      // Later ties cannot be among the first, and in a flat row they are the whole vocabulary.
      if (rank.logit == floor && ++ties == count) end = rank;
    }
  }
  const int kept = std::min(count, static_cast<int>(selection_.size()));
  if (kept == 0) return {};
  std::nth_element(selection_.begin(), selection_.begin() + kept - 1, selection_.end());
  return std::span(selection_).first(kept);
}

Rank LogitRow::end_of_sigmas(float peak, float sigmas) const {
  int count = 0;
  double sum = 0;
  double squares = 0;
  for_each_before(Rank::last(), [&](Rank rank) {
    const double gap = double{rank.logit} - peak;
    ++count;
    sum += gap;
    squares += gap * gap;
  });
  const double mean = sum / count;
  const double deviation = std::sqrt(std::max(squares / count - mean * mean, 0.0));
  return Rank::below(static_cast<float>(std::max(peak - sigmas * deviation, double{-kLargest})));
}

double LogitRow::mass(Rank end, float peak) const {
  double total = 0;
  for (int block = 0; block < blocks(); ++block) {
    if (!has_token_before(block, end)) continue;
    Floats sum{};
    Integers tokens = Integers{0, 1, 2, 3} + block * kBlockTokens;
    for (int i = 0; i < kBlockTokens; i += kLanes, tokens += kLanes) {
      const Floats logits = load(&logits_[block * kBlockTokens + i]);
      const Integers kept = (logits > end.logit) | ((logits == end.logit) & (tokens < end.token));
      sum += std::bit_cast<Floats>(kept & std::bit_cast<Integers>(exp_lanes(logits - peak)));
    }
    total += (sum[0] + sum[1]) + (sum[2] + sum[3]);
  }
  return total;
}

Rank LogitRow::draw(Rank leader, Rank end, double temperature, const SamplingNoise& noise) const {
  const auto scaled = [&](double logit) { return (logit - leader.logit) / temperature; };
  Rank winner = leader;
  double best = noise(leader.token);
  for (int block = 0; block < blocks(); ++block) {
    if (!has_token_before(block, end)) continue;
    // Only a token that would win if it had the block's largest logit is worth two logarithms.
    const float largest = std::min(block_peaks_[block], leader.logit);
    const double bound = SamplingNoise::bits_bound(best - scaled(largest));
    if (bound < 0.25) continue;
    const auto most_bits = static_cast<uint32_t>(std::min(bound, 0x1p32 - 1));
    for (Token token = block * kBlockTokens; token < (block + 1) * kBlockTokens; ++token) {
      if (noise.bits(token) > most_bits) continue;
      const Rank rank{logits_[token], token};
      if (!(rank < end) || rank < leader) continue;
      const double score = scaled(rank.logit) + noise(token);
      if (score > best || (score == best && token < winner.token)) {
        best = score;
        winner = rank;
      }
    }
  }
  return winner;
}

}  // namespace ternd::cpu
