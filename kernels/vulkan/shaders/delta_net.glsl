// What the three launches of Gated DeltaNet share. Each group has a thread for each channel of a
// head. Heads are counted among the query, key and value heads together.
#include "functions.glsl"
PARAMETERS(StagedParameters);

ARRAY(Layers, DeltaLayer, 8);
ARRAY(Runs, Recurrence, 4);
#define layer Layers(p.address).at[0]

const int kPastTaps = kConvolutionTaps - 1;
const int kStateStrips = kDeltaHeadSize / kStateStripColumns;

int mixed_heads() { return 2 * layer.key_heads + layer.value_heads; }

Address head_at(Address rows, int row, int head, int heads) {
  return row_at(rows, row * heads + head, kDeltaHeadSize);
}

Address state_block(Recurrence run, int number) {
  const int block = layer.first_block + number;
  const int page = Ints(layer.page_ids).at[run.state_table + block / layer.blocks_per_page];
  return row_at(bytes_after(Addresses(layer.page_addresses).at[page], layer.pool_offset),
                block % layer.blocks_per_page, kDeltaHeadSize * kStateStripColumns);
}

Address history_of(Recurrence run, int head) {
  return row_at(state_block(run, layer.value_heads * kStateStrips + head / kHistoriesPerBlock),
                head % kHistoriesPerBlock, kPastTaps * kDeltaHeadSize);
}

// The thread's channel of a token's input to the convolution. Negative tokens are in the history.
float read_input(Recurrence run, Address history, int token, int head) {
  const Address start = token < 0
                            ? row_at(history, kPastTaps + token, kDeltaHeadSize)
                            : head_at(layer.mixed, run.first_row + token, head, mixed_heads());
  const float value = WritableFloats(start).at[kThread];
  return token < 0 && run.is_new != 0 ? 0.0 : value;
}
