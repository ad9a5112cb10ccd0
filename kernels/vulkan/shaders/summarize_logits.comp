#version 460
// Adjusts the logits, and summarises each tile of them. The grid is [row][kSummaryTiles tiles].
#include "common.glsl"
#include "sampling.glsl"

struct Adjustment {
  int token;
  float repeat_penalty;
  float offset;
};

ARRAY(Adjustments, Adjustment, 4);

const int kGroupTokens = kSummaryTiles * kLogitTile;

// A spare word after each tile keeps the tiles in different banks.
shared uint keys[kSummaryTiles][kLogitTile + 1];
shared uint noises[kSummaryTiles][kLogitTile + 1];

#define AT(k) [(k) >> 6][(k)&kLogitTile - 1]

void summarize(Address tiles) {
  barrier();
  const int tile = kGroup.x * kSummaryTiles + kThread;
  if (kThread < kSummaryTiles && tile < p.tiles) {
    uint best = 0;
    int best_place = 0;
    uint least_bits = ~0u;
    [[dont_unroll]] for (int i = 0; i < kLogitTile; ++i) {
      if (keys[kThread][i] > best) best_place = i;
      best = max(best, keys[kThread][i]);
      least_bits = min(least_bits, noises[kThread][i]);
    }
    float mass = 0;
    [[dont_unroll]] for (int i = 0; i < kLogitTile; ++i) {
      if (keys[kThread][i] != 0)
        mass += relative_mass(logit_of_key(keys[kThread][i]), logit_of_key(best));
    }
    WritableTiles(tiles).at[kGroup.y * p.tiles + tile] =
        Tile(rank_of(best, tile * kLogitTile + best_place), mass, least_bits);
  }
  barrier();
}

void adjust(int first) {
  for (int i = kThread; i < draw.adjustments; i += kThreads) {
    const Adjustment change = Adjustments(p.adjustments).at[draw.first_adjustment + i];
    const int k = change.token - first;
    if (k < 0 || k >= kGroupTokens || keys AT(k) == 0) continue;
    const float logit = logit_of_key(keys AT(k));
    const float penalty = change.repeat_penalty;
    const bool is_ordinary = logit > 1e-20 && logit < 1e20 && penalty > 1e-10 && penalty < 1e10;
    const float lowered = is_ordinary   ? divide_exactly(logit, penalty)
                          : logit > 0.0 ? logit / penalty
                                        : logit * penalty;
    keys AT(k) = key_of(lowered + change.offset);
  }
}

bool is_allowed(int token) {
  if (draw.mask_words == 0) return true;
  return token >> 6 < draw.mask_words &&
         (Words(p.masks).at[2 * draw.first_mask_word + (token >> 5)] >> (token & 31) & 1) != 0;
}

void main() {
  const int first = kGroup.x * kGroupTokens;
  Floats logits = Floats(row_at(p.logits, kGroup.y, p.vocabulary));
  for (int k = kThread; k < kGroupTokens; k += kThreads) {
    keys AT(k) = first + k < p.vocabulary ? key_of(logits.at[first + k]) : 0;
    noises AT(k) = noise_bits(draw.noise_key, first + k);
  }
  if (draw.top_logprobs >= 0 && !reports_shortlist()) summarize(p.own_tiles);
  if (draw.forced >= 0) return;
  barrier();
  adjust(first);
  barrier();
  WritableFloats adjusted = WritableFloats(row_at(p.adjusted, kGroup.y, p.vocabulary));
  for (int k = kThread; k < kGroupTokens && first + k < p.vocabulary; k += kThreads) {
    if (!is_allowed(first + k)) keys AT(k) = 0;
    adjusted.at[first + k] = logit_of_key(keys AT(k));
  }
  summarize(p.adjusted_tiles);
}
