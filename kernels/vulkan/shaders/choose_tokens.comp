#version 460
// A group draws one row's token, and reads only the tiles that can matter. The grid is [row][1].
#include "common.glsl"
#include "sampling.glsl"
#include "shortlist.glsl"

// SampledToken, whose pairs are a token and the bits of its log-probability.
struct Result {
  int token;
  uint logprob;
  int top_count;
  int top[2 * kMaxTopLogprobs];
};

ARRAY(Results, Result, 4);
#define result WritableResults(p.results).at[kGroup.y]

shared Rank top_ranks[kMaxTopLogprobs];
shared int top_count;

// SamplingNoise::operator(). The nearer of the two ends keeps the uniform number's digits.
float gumbel(uint bits) {
  const float uniform_part = (float(min(bits, ~bits)) + 0.5) / 4294967296.0;
  return -log_of(bits < 0x80000000u ? -log_near_one(-uniform_part) : -log_of(uniform_part));
}

// The list's rank with the best score. SamplingNoise::bits_bound, with slack, first rules out the
// tiles and tokens that cannot beat the leader.
Rank draw_from_list(float coldness) {
  const uint64_t key = draw.noise_key;
  const float bar = gumbel(noise_bits(key, token_of(leader)));
  Rank best = rank_of(key_of(bar), token_of(leader));
#define MAY_WIN(rank, bits) (float(bits) <= exp_of(tempered_gap(rank, coldness) - bar) * 4.6e9)
  FOR_EACH_TILE(tile) {
    if (!MAY_WIN(min(tile.best, leader), tile.least_bits)) continue;
    FOR_EACH_RANK_OF_TILE(rank) {
      const uint bits = noise_bits(key, token);
      if (MAY_WIN(rank, bits))
        best = max(best, rank_of(key_of(tempered_gap(rank, coldness) + gumbel(bits)), token));
    }
  }
  return rank_at(token_of(highest_rank(best)));
}

bool is_positive(float value) { return floatBitsToInt(value) > 0; }

// Narrows the list down, and gives the inverse of the temperature. Unless the request needs a
// shortlist, top-p is left to the caller, and `nucleus_mass` is the mass that it keeps.
float narrow_down(out float nucleus_mass) {
  nucleus_mass = 0;
  if (!needs_shortlist() && !(is_positive(draw.temperature) && draw.top_p > 0.0)) lowest = leader;
  if (lowest == leader) return 1.0;
  if (draw.top_n_sigma > 0.0) lowest = floor_of_sigmas(draw.top_n_sigma);
  if (draw.top_k > 0) keep_top(draw.top_k);
  [[dont_unroll]] for (int what = kTypicalMasses; what >= kMasses && needs_shortlist(); --what) {
    const float share = what == kMasses ? draw.top_p : draw.typical_p;
    if (share < 1.0) keep_share(what, share);
  }
  if (!needs_shortlist() && draw.top_p < 1.0) nucleus_mass = draw.top_p * list_mass(1.0);
  if (key_of(draw.log_min_p) != 0)
    lowest = max(lowest, least_rank(logit_of(leader) + draw.log_min_p));
  if (excludes_top_choices()) exclude_top_choices(draw.xtc_threshold);
  float temperature = draw.temperature;
  if (draw.dynatemp_range > 0.0)
    temperature = dynamic_temperature(temperature, draw.dynatemp_range, draw.dynatemp_exponent);
  if (!is_positive(temperature)) lowest = leader;
  if (lowest == leader || temperature == 1.0) return 1.0;
  return floatBitsToInt(temperature) > floatBitsToInt(1e37) ? 0.0 : 1.0 / max(temperature, 1e-37);
}

// The steps of cpu::Sampler::choose, which says why the nucleus needs no sorting.
Rank choose(float coldness, float nucleus_mass) {
  while (lowest != leader) {
    const Rank winner = draw_from_list(coldness);
    if (nucleus_mass == 0.0 || winner == leader) return winner;
    lowest = winner + 1;
    if (list_mass(1.0) < nucleus_mass) return winner;
  }
  return leader;
}

void report(int token, float coldness) {
  const float log_mass = log_of(list_mass(coldness));
  const Rank own = rank_at(token);
  if (kThread == 0)
    result.logprob =
        own < kLowestRank ? 0xff800000u : floatBitsToUint(tempered_gap(own, coldness) - log_mass);
  if (draw.top_logprobs == 0) return;
  if (kThread == 0) top_count = 0;
  keep_top(draw.top_logprobs);
  FOR_EACH_RANK(rank) top_ranks[atomicAdd(top_count, 1)] = rank;
  barrier();
  if (kThread == 0) result.top_count = top_count;
  if (kThread >= top_count) return;
  const Rank listed = top_ranks[kThread];
  int place = 0;
  for (int i = 0; i < top_count; ++i) place += int(top_ranks[i] > listed);
  result.top[2 * place] = token_of(listed);
  result.top[2 * place + 1] = floatBitsToInt(tempered_gap(listed, coldness) - log_mass);
}

void main() {
  int token = draw.forced;
  float coldness = 1;
  if (token < 0) {
    open_row(p.adjusted, p.adjusted_tiles);
    token = draw.lowest_allowed;
    if (leader >= kLowestRank) {
      float nucleus_mass;
      coldness = narrow_down(nucleus_mass);
      token = token_of(choose(coldness, nucleus_mass));
    }
  }
  if (kThread == 0) result.token = token;
  if (draw.top_logprobs < 0) return;
  if (!reports_shortlist()) {
    open_row(p.logits, p.own_tiles);
    coldness = 1;
  } else if (leader < kLowestRank) {
    if (kThread > 0 || draw.top_logprobs == 0) return;
    result.top[0] = token;
    result.top_count = 1;
    return;
  }
  report(token, coldness);
}
