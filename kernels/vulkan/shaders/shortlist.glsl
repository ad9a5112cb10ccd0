// A run of a row's tokens, from `leader` down to `lowest`. All of a group's threads call each
// function, and get one answer. reference::sample specifies the truncations.

const int kExchangeFloats = kThreads;
#include "group.glsl"

shared Rank shared_ranks[kThreads];
shared int counts[kThreads];  // one for each digit of a rank
shared int count_sums[16];
shared ivec2 found_digit;  // and the count above it

Address row_logits;
Address row_tiles;
Rank leader;
Rank lowest;
bool leads_row;  // no token of the row is above the leader

Rank rank_at(int token) { return rank_of(key_of(Floats(row_logits).at[token]), token); }

// A token always goes to the same thread, and neighbouring tiles go to different ones.
#define FOR_EACH_TILE(tile)                                        \
  for (int number = kThread; number < p.tiles; number += kThreads) \
    for (Tile tile = Tiles(row_tiles).at[number]; tile.best >= lowest; tile.best = 0)

#define FOR_EACH_RANK_OF_TILE(rank)                                                                \
  [[dont_unroll]] for (int token = number * kLogitTile;                                            \
                       token < min((number + 1) * kLogitTile, p.vocabulary);                       \
                       ++token) for (Rank rank = rank_at(token); rank >= lowest && rank <= leader; \
                                     rank = 0)

#define FOR_EACH_RANK(rank) FOR_EACH_TILE(tile) FOR_EACH_RANK_OF_TILE(rank)

Rank highest_rank(Rank own) {
  barrier();
  shared_ranks[kThread] = own;
  barrier();
  if (kThread < 16) {
    [[dont_unroll]] for (int i = 16; i < kThreads; i += 16) {
      own = max(own, shared_ranks[kThread + i]);
    }
    shared_ranks[kThread] = own;
  }
  barrier();
  [[dont_unroll]] for (int i = 0; i < 16; ++i) own = max(own, shared_ranks[i]);
  return own;
}

// The leader is below kLowestRank if every token is banned.
void open_row(Address logits, Address tiles) {
  row_logits = row_at(logits, kGroup.y, p.vocabulary);
  row_tiles = item_at(tiles, kGroup.y * p.tiles, 16);
  lowest = kLowestRank;
  leads_row = true;
  Rank best = 0;
  FOR_EACH_TILE(tile) best = max(best, tile.best);
  leader = highest_rank(best);
}

float gap_of(Rank rank) { return 2.0 * max(half_gap(logit_of(rank), logit_of(leader)), -1.7e38); }

// A logit's gap to the leader's, over a temperature whose inverse is given.
float tempered_gap(Rank rank, float coldness) {
  return 2.0 * max(half_gap(logit_of(rank), logit_of(leader)) * coldness, -1.7e38);
}

// The list's mass, relative to the leader's.
float list_mass(float coldness) {
  const bool is_whole = leads_row && lowest == kLowestRank && coldness == 1.0;
  float sum = 0;
  FOR_EACH_TILE(tile) {
    if (is_whole) {
      sum = fma(tile.mass, exp_of(gap_of(tile.best)), sum);
      continue;
    }
    FOR_EACH_RANK_OF_TILE(rank) sum += exp_of(tempered_gap(rank, coldness));
  }
  return group_sum(sum);
}

struct Moments {
  float count;
  float rest;  // the mass after the leader, which keeps the digits of a small remainder
  float mean_gap;
};

Moments list_moments() {
  vec3 sums = vec3(0);
  FOR_EACH_RANK(rank) {
    const float mass = rank == leader ? 0.0 : exp_of(gap_of(rank));
    sums += vec3(1, mass, mass * gap_of(rank));
  }
  [[dont_unroll]] for (int i = 0; i < 3; ++i) sums[i] = group_sum(sums[i]);
  return Moments(sums.x, sums.y, sums.z / (1.0 + sums.y));
}

// What `select` orders and counts: tiles by their best, ranks, or the masses of ranks or of their
// nearness to a mean.
const int kTileBests = 0;
const int kRanks = 1;
const int kMasses = 2;
const int kTypicalMasses = 3;

float mass_scale;  // makes integers of masses, so that their sum has no order
float typical_gap;

int mass_weight(Rank rank) { return int(roundEven(exp_of(gap_of(rank)) * mass_scale)); }

// A token's surprise differs from the entropy by as much as its logit does from the mean.
Rank nearness(Rank rank) { return least_rank(-abs(gap_of(rank) - typical_gap)); }

// The sum of `counts` after the thread's own.
int count_above() {
  barrier();
  if (kThread < 16) {
    int sum = 0;
    [[dont_unroll]] for (int i = 0; i < 16; ++i) sum += counts[16 * kThread + i];
    count_sums[kThread] = sum;
  }
  barrier();
  int above = 0;
  for (int i = kThread + 1; (i & 15) != 0; ++i) above += counts[i];
  for (int i = (kThread >> 4) + 1; i < 16; ++i) above += count_sums[i];
  return above;
}

// A radix selection, from the highest digit down, of a key from which the counts reach `count`.
Rank select(int what, int count) {
  Rank prefix = 0;
  for (int shift = 56; shift >= 0; shift -= 8) {
    barrier();
    counts[kThread] = 0;
    barrier();
    FOR_EACH_TILE(tile) {
      if (what == kTileBests) {
        const Rank digit = (tile.best ^ prefix) >> shift;
        if (digit < 256) atomicAdd(counts[int(digit)], 1);
        continue;
      }
      FOR_EACH_RANK_OF_TILE(rank) {
        const Rank digit = ((what == kTypicalMasses ? nearness(rank) : rank) ^ prefix) >> shift;
        if (digit < 256) atomicAdd(counts[int(digit)], what == kRanks ? 1 : mass_weight(rank));
      }
    }
    const int above = count_above();
    if (above < count && (above + counts[kThread] >= count || kThread == 0))
      found_digit = ivec2(kThread, above);
    barrier();
    prefix |= Rank(found_digit.x) << shift;
    count -= found_digit.y;
    if (counts[found_digit.x] <= count) break;
  }
  return prefix;
}

// The tiles' best tokens give a first floor, so that at most `count` tiles are read.
void keep_top(int count) {
  [[dont_unroll]] for (int what = leads_row ? kTileBests : kRanks; what <= kRanks; ++what) {
    lowest = max(lowest, select(what, count));
  }
}

// The floor of the tokens within `sigmas` standard deviations of the leader.
Rank floor_of_sigmas(float sigmas) {
  // The passes find the widest gap, whose square may need scaling, then the mean, then the
  // variance.
  float scale = 1;
  float mean = 0;
  float variance = 0;
  [[dont_unroll]] for (int pass = 0; pass < 3; ++pass) {
    vec2 sums = vec2(0);
    FOR_EACH_RANK(rank) {
      const float x = half_gap(logit_of(rank), logit_of(leader)) * scale - mean;
      sums += vec2(1, pass == 0 ? float(x < -1e15) : pass == 1 ? x : x * x);
    }
    [[dont_unroll]] for (int i = 0; i < 2; ++i) sums[i] = group_sum(sums[i]);
    if (pass == 0 && sums.y > 0.0) scale = exp2(-80.0);
    if (pass == 1) mean = sums.y / sums.x;
    variance = sums.y / sums.x;
  }
  return least_rank(logit_of(leader) - 2.0 * sigmas * sqrt(variance) / scale);
}

// Keeps the tokens that hold this share of the mass, or for typical ones, more than that.
void keep_share(int what, float share) {
  const Moments moments = list_moments();
  mass_scale = 1073741824.0 / (1.0 + moments.rest);
  typical_gap = moments.mean_gap;
  int own = 0;
  FOR_EACH_RANK(rank) own += mass_weight(rank);
  barrier();
  counts[kThread] = own;
  const uint64_t total = highest_rank(Rank(count_above() + own));
  // The share times the total, exactly.
  const uint bits = floatBitsToUint(max(share, 0.0)) & 0x7fffffffu;
  const uint64_t product = uint64_t(bits & 0x7fffffu | 0x800000u) * total;
  const int shift = min(150 - int(bits >> 23), 63);
  const int whole = int(product >> shift);
  const bool is_whole = uint64_t(whole) << shift == product;
  const Rank least = select(what, what == kMasses && is_whole ? max(whole, 1) : whole + 1);
  if (what == kMasses) {
    lowest = max(lowest, least);
    return;
  }
  Rank first = 0;
  Rank inverted_last = 0;
  FOR_EACH_RANK(rank) {
    if (nearness(rank) < least) continue;
    first = max(first, rank);
    inverted_last = max(inverted_last, ~rank);
  }
  lowest = ~highest_rank(inverted_last);
  leader = highest_rank(first);
  leads_row = false;
}

void exclude_top_choices(float threshold) {
  const float least = threshold * list_mass(1.0);
  Rank inverted_last = 0;
  FOR_EACH_RANK(rank) {
    if (rank == leader || exp_of(gap_of(rank)) >= least) inverted_last = max(inverted_last, ~rank);
  }
  leader = ~highest_rank(inverted_last);
  leads_row = false;
}

float dynamic_temperature(float temperature, float range, float exponent) {
  const Moments moments = list_moments();
  if (moments.count == 1.0) return temperature;
  const float evenness = (log_of_one_plus(moments.rest) - moments.mean_gap) / log_of(moments.count);
  const float power =
      evenness > 1e-37 ? exp_of(exponent * log_of(evenness)) : float(exponent == 0.0);
  const float coldest = max(temperature - range, 0.0);
  return coldest + (temperature + range - coldest) * power;
}
