// What the two launches of sampling share. Infinities and NaN are handled as bits, since a driver
// may assume that floats are finite.
#include "functions.glsl"
PARAMETERS(Sampling);

// gpu::Draw.
struct Draw {
  uint64_t noise_key;
  int forced;
  float temperature;
  int top_k;
  float top_p;
  float log_min_p;
  float top_n_sigma;
  float typical_p;
  float xtc_probability;
  float xtc_threshold;
  float dynatemp_range;
  float dynatemp_exponent;
  uint flags;
  int top_logprobs;
  int first_adjustment;
  int adjustments;
  int first_mask_word;
  int mask_words;
  int lowest_allowed;
};

ARRAY(Draws, Draw, 8);
#define draw Draws(p.draws).at[kGroup.y]

bool needs_shortlist() { return (draw.flags & 1u) != 0; }
bool excludes_top_choices() { return (draw.flags & 0x100u) != 0; }
bool reports_shortlist() { return (draw.flags & 0x10000u) != 0; }

// A logit's key in the high half, and its token's complement in the low half. A larger rank is
// likelier, and ties go to the lower token.
#define Rank uint64_t

struct Tile {
  Rank best;
  float mass;       // relative to the best token's
  uint least_bits;  // of its tokens' noise
};

ARRAY(Tiles, Tile, 16);

// The key of the lowest finite float. A banned token has the key 0.
const uint kLowestKey = 0x00800000u;
const Rank kLowestRank = 0x0080000000000000UL;

uint key_of(float logit) {
  const uint key = ordered_bits(logit);
  return key < kLowestKey || key > 0xff800000u ? 0 : min(key, 0xff7fffffu);
}

float logit_of_key(uint key) {
  return uintBitsToFloat(key >= 0x80000000u ? key & 0x7fffffffu : ~key);
}

Rank rank_of(uint key, int token) { return Rank(key) << 32 | Rank(~uint(token)); }
Rank least_rank(float logit) { return Rank(max(key_of(logit), kLowestKey)) << 32; }
float logit_of(Rank rank) { return logit_of_key(uint(rank >> 32)); }
int token_of(Rank rank) { return int(~uint(rank)); }

// Half of the difference between two logits, which cannot overflow.
float half_gap(float logit, float peak) { return 0.5 * logit - 0.5 * peak; }

float relative_mass(float logit, float peak) {
  return exp_of(2.0 * max(half_gap(logit, peak), -100.0));
}

// SamplingNoise::bits.
uint noise_bits(uint64_t key, int token) {
  uint64_t z = key + uint64_t(uint(token + 1)) * 0x9e3779b97f4a7c15UL;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9UL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebUL;
  return uint((z ^ z >> 31) >> 32);
}
