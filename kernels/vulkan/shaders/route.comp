#version 460
// A group chooses and weighs one token's experts. Each choice gets a slot and a tile of its own,
// which `sort_choices` may replace.
#include "common.glsl"
#include "functions.glsl"
#include "routing.glsl"

shared uint keys[kExperts];
shared int chosen[kUsed];  // the likeliest first
shared float masses[kUsed];

void main() {
  Floats logits = Floats(row_at(p.logits, kGroup.x, kExperts));
  for (int expert = kThread; expert < kExperts; expert += kThreads)
    keys[expert] = ordered_bits(logits.at[expert]);
  barrier();
  for (int expert = kThread; expert < kExperts; expert += kThreads) {
    const uint own = keys[expert];
    int rank = 0;
    for (int first = 0; first < kExperts && rank < kUsed; first += 16) {
      [[unroll]] for (int i = 0; i < 16; ++i) {
        const uint key = keys[min(first + i, kExperts - 1)];
        rank += int(first + i < expert ? key >= own : first + i < kExperts && key > own);
      }
    }
    if (rank < kUsed) chosen[rank] = expert;
  }
  barrier();
  for (int i = kThread; i < kUsed; i += kThreads)
    masses[i] = exp_of(logits.at[chosen[i]] - logits.at[chosen[0]]);
  barrier();
  for (int i = kThread; i < kUsed; i += kThreads) {
    const int expert = chosen[i];
    int slot = kGroup.x * kUsed;
    float total = 0;
    for (int other = 0; other < kUsed; ++other) {
      slot += int(chosen[other] < expert);
      total += masses[other];
    }
    const float scale = p.scales != 0 ? Floats(p.scales).at[expert] : 1.0;
    WritableChoices(p.choices).at[slot] = ExpertChoice(expert, masses[i] / total * scale, slot);
    WritableTokenTiles(p.tiles).at[slot] = TokenTile(expert, slot, 1);
    WritableInts(p.slot_rows).at[slot] = kGroup.x;
  }
}
