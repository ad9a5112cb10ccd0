#version 460
// One group sorts the tokens' choices by expert, and lists their tiles. Their order within an
// expert varies from run to run, and no result depends on it.
#include "common.glsl"
#include "routing.glsl"

shared int counts[kExperts];
shared int next_slots[kExperts];
shared int used_tiles;

void list_tiles(int expert) {
  int slot = 0;
  int tile = 0;
  for (int earlier = 0; earlier < expert; ++earlier) {
    slot += counts[earlier];
    tile += counts[earlier] + p.tile_slots - 1 >> findLSB(p.tile_slots);
  }
  next_slots[expert] = slot;
  for (int done = 0; done < counts[expert]; done += p.tile_slots) {
    WritableTokenTiles(p.tiles).at[tile++] =
        TokenTile(expert, slot + done, min(p.tile_slots, counts[expert] - done));
  }
  if (expert == kExperts - 1) used_tiles = tile;
}

void main() {
  WritableChoices choices = WritableChoices(p.choices);
  for (int expert = kThread; expert < kExperts; expert += kThreads) counts[expert] = 0;
  barrier();
  for (int i = kThread; i < p.tokens * kUsed; i += kThreads)
    atomicAdd(counts[choices.at[i].expert], 1);
  barrier();
  for (int expert = kThread; expert < kExperts; expert += kThreads) list_tiles(expert);
  barrier();
  for (int tile = used_tiles + kThread; tile < p.tile_count; tile += kThreads) {
    WritableTokenTiles(p.tiles).at[tile] = TokenTile(0, 0, 0);
  }
  for (int i = kThread; i < p.tokens * kUsed; i += kThreads) {
    const int slot = atomicAdd(next_slots[choices.at[i].expert], 1);
    choices.at[i].slot = slot;
    WritableInts(p.slot_rows).at[slot] = i / kUsed;
  }
}
