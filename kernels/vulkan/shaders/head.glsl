// One head in a group's shared memory.

const int kExchangeFloats = kHeadSize > kThreads ? kHeadSize : kThreads;
#include "group.glsl"

shared float head[kHeadSize];

// A thread has the same dimensions in every loop, so only a read of others' needs a barrier.
#define FOR_DIMENSIONS(k) for (int k = kThread; k < kHeadSize; k += kThreads)

// Paley's transform across the blocks. Its matrix follows the signs.
float mix_blocks(Address mixing, int k, bool transposed) {
  if (kPaleyBlocks == 1) return exchange[k];
  const int block = kHeadSize / kPaleyBlocks;
  float sum = 0;
  for (int from = 0; from < kPaleyBlocks; ++from) {
    const int entry =
        transposed ? from * kPaleyBlocks + k / block : k / block * kPaleyBlocks + from;
    sum = fma(Floats(mixing).at[kHeadSize + entry], exchange[from * block + k % block], sum);
  }
  return sum;
}

// Applies or undoes turbo::HeadRotation, whose two transforms commute.
void rotate_head(Address mixing, bool undoes) {
  barrier();
  FOR_DIMENSIONS(k) exchange[k] = undoes ? head[k] : head[k] * Floats(mixing).at[k];
  transform_blocks(kHeadSize, kHeadSize / kPaleyBlocks);
  const float scale = inversesqrt(float(kHeadSize / kPaleyBlocks));
  FOR_DIMENSIONS(k)
  head[k] = mix_blocks(mixing, k, undoes) * (undoes ? scale * Floats(mixing).at[k] : scale);
}
