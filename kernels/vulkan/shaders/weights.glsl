// Reads weights in the layout of kernels/gpu/layout.h, whose fields are these constants. A slice is
// 16 bytes of operands: 16 int8 codes, or four floats. A block of floats has eight slices.
#extension GL_EXT_spirv_intrinsics : require

layout(constant_id = 1) const int kPacking = kPlainCodes;
layout(constant_id = 2) const int kBlockSlices = 2;
layout(constant_id = 3) const int kSubSlices = 2;  // in a sub-block
layout(constant_id = 4) const int kLowBits = 4;
layout(constant_id = 5) const int kHighBits = 0;  // of a code, or of a codebook's index
layout(constant_id = 6) const int kOperandShift = 0;
layout(constant_id = 7) const int kSubScaleBits = 0;
layout(constant_id = 8) const int kSubWords = 0;
layout(constant_id = 9) const bool kHasMin = false;
layout(constant_id = 10) const int kChunks = 1;
layout(constant_id = 11) const int kScaleOffset = 0;
layout(constant_id = 12) const int kRecordBytes = 0;
layout(constant_id = 13) const float kUnit = 1;
layout(constant_id = 14) const int kEntryQuads = 1;
layout(constant_id = 15) const int kSharedCodebookWords = 0;  // 0 if it stays in global memory

const bool kIsFloat = kPacking < kPlainCodes;
const bool kHasEntries = kPacking >= kSignedEntries;
const bool kHasSubScales = kSubWords > 0;
const int kChunkBytes = 16 * kPanelRows;
const int kSliceColumns = kIsFloat ? 4 : 16;
const int kLowSlices = 8 / kLowBits;  // that share a chunk
const int kHighSlices = kHighBits > 0 ? 8 / kHighBits : 1;
const bool kHasHighWord = kHighBits > 0 && kBlockSlices < kHighSlices;
const uint kEachByte = 0x01010101u;

// Debian 12's compiler knows no name for this instruction. Its last operand says 4 x 8 bits.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int signed_dot(uint a, uint b, spirv_literal int format);

int add_products(uvec4 a, uvec4 b, int sum) {
  [[unroll]] for (int t = 0; t < 4; ++t) sum += signed_dot(a[t], b[t], 0);
  return sum;
}

// A shader that reads a row only once leaves the codebook where it lies.
#ifdef SHARES_CODEBOOK
shared uint codebook[kSharedCodebookWords > 0 ? kSharedCodebookWords : 1];

void share_codebook() {
  if (kSharedCodebookWords == 0) return;
  for (int i = kThread; i < kSharedCodebookWords; i += kThreads) {
    codebook[i] = Words(p.weights.codebook).at[i];
  }
  barrier();
}

uint codebook_word(uint index) {
  return kSharedCodebookWords > 0 ? codebook[index] : Words(p.weights.codebook).at[index];
}
#else
uint codebook_word(uint index) { return Words(p.weights.codebook).at[index]; }
#endif

Address panel_at(Address matrix, int panel) {
  const int in_chunk = max(p.weights.chunk_panels, 1);
  if (p.weights.chunk_panels == 0) return item_at(matrix, panel, p.weights.panel_bytes);
  return item_at(Addresses(matrix).at[panel / in_chunk], panel % in_chunk, p.weights.panel_bytes);
}

int slice_count() { return divide_up(p.weights.columns, kSliceColumns); }

// One row's part of one block. A thread's own part of an address has only 32 bits, which is
// cheaper.
struct Block {
  Address panel;
  int record;  // its offset, or for floats, that of the row
  int row;
  int first_slice;
  uvec4 factors;  // the string of sub-scales and sub-mins
  uvec4 low;      // the chunks that were read last
  uvec4 high;
};

Address place_in(Block block, int offset) {
  return bytes_after(block.panel, block.record + offset);
}

uvec4 read_chunk(Block block, int chunk) {
  return WordQuads(place_in(block, 16 * block.row + chunk * kChunkBytes)).at[0];
}

// The words that follow the chunks.
uint read_word(Block block, int word) {
  return Words(place_in(block, 4 * (block.row + (4 * kChunks + word) * kPanelRows))).at[0];
}

Block open_block(Address panel, int row, int index) {
  const int record = kIsFloat ? row * (p.weights.panel_bytes >> 4) : index * kRecordBytes;
  Block block = Block(panel, record, row, index * kBlockSlices, uvec4(0), uvec4(0), uvec4(0));
  [[unroll]] for (int i = 0; i < kSubWords; ++i) block.factors[i] = read_word(block, i);
  return block;
}

// The scale and the min.
vec2 read_factors(Block block) {
  const int scale = kScaleOffset + 2 * block.row;
  return vec2(kUnit * read_half(place_in(block, scale)),
              kHasMin ? read_half(place_in(block, scale + 2 * kPanelRows)) : 0.0);
}

int sub_factor(Block block, int index) {
  const int first = index * kSubScaleBits;
  uint field = block.factors[first >> 5] >> (first & 31);
  if (kSubScaleBits == 6) field |= block.factors[min((first >> 5) + 1, 3)] << 1 << (~first & 31);
  if (kHasEntries) return int(field << 1 & 30u | 1u);
  return kHasMin ? int(field & (1u << kSubScaleBits) - 1)
                 : bitfieldExtract(int(field), 0, kSubScaleBits);
}

int sub_scale(Block block, int slice) {
  return kHasSubScales ? sub_factor(block, int(uint(slice) / kSubSlices)) : 1;
}

int sub_min(Block block, int slice) {
  return kHasSubScales ? sub_factor(block, int(uint(kBlockSlices + slice) / kSubSlices)) : 1;
}

// Drops the factors of a few slices, so that the two functions above count from the next.
void skip_factors(inout Block block, int slices) {
  const int bits = slices / kSubSlices * kSubScaleBits;
  const uvec4 later = uvec4(block.factors.yzw, 0);
  if (kHasSubScales)
    block.factors = bits >= 32 ? later : block.factors >> bits | later << 32 - bits;
}

// Floats beyond the end of a row are zeros.
uvec4 read_float_slice(Block block, int slice) {
  const int index = min(block.first_slice + slice, slice_count() - 1);
  uvec4 floats;
  if (kPacking == kF32Weights) {
    floats = WordQuads(place_in(block, 16 * index)).at[0];
  } else {
    const uvec2 pairs = WordPairs(place_in(block, 8 * index)).at[0];
    floats = kPacking == kF16Weights
                 ? floatBitsToUint(vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y)))
                 : pairs.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u;
  }
  return block.first_slice + slice == index ? floats : uvec4(0);
}

// In each byte, the field of the slice moves to bit `to`.
uvec4 move_fields(uvec4 words, int bits, int slice, int to) {
  const int from = slice * bits & 7;
  const uvec4 moved = words << max(to - from, 0) >> max(from - to, 0);
  return moved & ((1u << bits) - 1 << to) * kEachByte;
}

// The codebook has a word for each byte of codes, with its two operands 16 bits apart.
uint look_up(uint codes, int slice) {
  const uint first = codebook_word(codes & 255) | codebook_word(codes >> 8 & 255) << 8;
  const uint last = codebook_word(codes >> 16 & 255) | codebook_word(codes >> 24) << 8;
  return (slice & 1) == 0 ? first & 0xffffu | last << 16 : first >> 16 | last & 0xffff0000u;
}

// Each byte is a fraction of 256. This gives the whole parts of its products with `power`.
uint whole_parts(uint word, uint power) {
  return (word & 0x00ff00ffu) * power >> 8 & 0x00ff00ffu |
         (word >> 8 & 0x00ff00ffu) * power & 0xff00ff00u;
}

uvec4 read_base_3_slice(Block block, int slice) {
  const uvec4 chunk = read_chunk(block, 0);
  const uint word = slice < 4 ? chunk[slice & 3] : read_word(block, clamp(slice - 4, 0, 2));
  const uvec4 powers = uvec4(1, 3, 9, 27);
  uvec4 digits;
  [[unroll]] for (int t = 0; t < 4; ++t) {
    const uint from = slice < 7 ? word : chunk[t];
    const uint power = slice < 7 ? powers[t] : 81;
    digits[t] = whole_parts(from, 3 * power) - 3 * whole_parts(from, power);
  }
  return digits << 6 ^ 0x40 * kEachByte;
}

// Only the two lowest bits of `phase` count, and they are those of the slice.
uvec4 read_entry_slice(Block block, int slice, int phase) {
  const int entries = 4 / kEntryQuads;
  const uint lows = read_chunk(block, slice * entries >> 4)[slice * entries >> 2 & 3] >>
                    8 * (phase * entries & 3);
  const int first_high = slice * entries * kHighBits;
  const uint highs =
      kHighBits > 0 ? read_word(block, kSubWords + (first_high >> 5)) >> (first_high & 31) : 0;
  const uint signs =
      kPacking == kSignedEntries ? read_chunk(block, entries + (slice >> 3))[slice >> 1 & 3] : 0;
  uvec4 operands;
  [[unroll]] for (int t = 0; t < 4; ++t) {
    const int entry = t / kEntryQuads;
    const uint high = highs >> entry * kHighBits & (1u << kHighBits) - 1;
    const uint index = lows >> 8 * entry & 255 | (high & 7) << 8;
    const uint word = codebook_word(index * kEntryQuads + t % kEntryQuads);
    const uint negated = signs >> 4 * (phase & 1) + t & kEachByte;
    operands[t] = kPacking == kSignedEntries
                      ? (word ^ (negated << 8) - negated) + negated
                      : word - (high >> 3) * 2 * kEachByte ^ 0x80 * kEachByte;
  }
  return operands;
}

// A thread reads a run of `run` slices in order, and this is number `step` of them. Both are
// constants, so that most shifts are too.
uvec4 read_slice(inout Block block, int slice, int step, int run) {
  if (kIsFloat) return read_float_slice(block, slice);
  if (kPacking == kBase3Codes) return read_base_3_slice(block, slice);
  if (kHasEntries) return read_entry_slice(block, slice, run >= 4 ? step : slice);
  if (step % kLowSlices == 0) block.low = read_chunk(block, slice * kLowBits >> 3);
  const uvec4 low = block.low;
  const int low_slice = run >= kLowSlices ? step : slice;
  if (kPacking == kLookedUpCodes) {
    return uvec4(look_up(low.x, low_slice), look_up(low.y, low_slice), look_up(low.z, low_slice),
                 look_up(low.w, low_slice));
  }
  const uvec4 operands = move_fields(low, kLowBits, low_slice, kOperandShift);
  if (kHighBits == 0) return kLowBits == 1 ? operands | 0x40 * kEachByte : operands;
  if (step % kHighSlices == 0) {
    block.high = kHasHighWord
                     ? uvec4(read_word(block, 0)) >> uvec4(0, 2, 4, 6)
                     : read_chunk(block, kBlockSlices / kLowSlices + (slice * kHighBits >> 3));
    if (run < kHighSlices && run < kBlockSlices) block.high >>= slice * kHighBits & 7;
  }
  return operands | move_fields(block.high, kHighBits, step, kOperandShift + kLowBits);
}

// A slice's weights as floats: all four quads of codes, or the first alone.
mat4 read_weights(int row, int slice) {
  Block block = open_block(panel_at(p.weights.address, row / kPanelRows), row % kPanelRows,
                           slice / kBlockSlices);
  const int own = slice % kBlockSlices;
  const uvec4 operands = read_slice(block, own, 0, 1);
  if (kIsFloat) return mat4(uintBitsToFloat(operands), vec4(0), vec4(0), vec4(0));
  const vec2 factors = read_factors(block);
  const float scale = factors.x * float(sub_scale(block, own));
  const float offset = kHasMin ? factors.y * float(sub_min(block, own)) : 0.0;
  mat4 weights;
  [[unroll]] for (int t = 0; t < 4; ++t) {
    weights[t] = scale * vec4(split_bytes(operands[t])) + offset;
  }
  return weights;
}
