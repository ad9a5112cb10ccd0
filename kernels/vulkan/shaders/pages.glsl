// A tile of a page is four strips of 16 tokens, and a strip is its codes and then its f16 scales,
// as [group][token]. A fragment is 16 dimensions of one token, and no two tokens share a byte.
// Fragments of keys lie as [fragment][token], since a thread reads one key; those of values lie as
// [token][fragment], since a thread reads four dimensions of every value.
//
// A fragment holds its codes in order. With three bits it holds a magnitude of two, and the strip's
// magnitudes are followed by 16 signs for each fragment.

layout(constant_id = 1) const int kHeadSize = 16;
layout(constant_id = 2) const int kHeads = 1;
layout(constant_id = 3) const int kMembers = 1;  // the query heads of a key head
layout(constant_id = 4) const int kKeyBits = 16;
layout(constant_id = 5) const int kValueBits = 16;
layout(constant_id = 6) const int kBiasQuads = 0;    // KeyBias::width() / 4
layout(constant_id = 7) const int kPaleyBlocks = 1;  // of turbo::HeadRotation
layout(constant_id = 8) const int kLevelBytes0 = 0;  // turbo::levels_of(kValueBits)
layout(constant_id = 9) const int kLevelBytes1 = 0;
layout(constant_id = 10) const int kLevelBytes2 = 0;
layout(constant_id = 11) const int kLevelBytes3 = 0;

const int kKeys = 0;
const int kValues = 1;
const bool kIsTurbo = kValueBits < 8;
const int kHeadQuads = kHeadSize / 4;
const int kFragments = kHeadSize / 16;
const int kQueryQuads = kIsTurbo ? kHeadQuads + kBiasQuads + 1 : kHeadQuads;
const int kPageStrips = kPageTokens / kStripTokens;
const int kPreciseBits = 8;
const float kScaleUnit = 1.0 / 64;

ARRAY(AttendingRows, AttendingRow, 4);

float level_of(int code) {
  const ivec4 words = ivec4(kLevelBytes0, kLevelBytes1, kLevelBytes2, kLevelBytes3);
  return float(bitfieldExtract(words[code >> 2], 8 * (code & 3), 8));
}

int bits_of(int side) { return side == kKeys ? kKeyBits : kValueBits; }

int code_bytes(int bits) { return kStripTokens * kHeadSize * bits / 8; }

int strip_bytes(int bits) {
  const int groups = bits == 16 ? 0 : kIsTurbo ? 1 : divide_up(kHeadSize, 32);
  return code_bytes(bits) + 2 * kStripTokens * groups;
}

int fragment_index(int side, int token, int fragment) {
  return side == kKeys ? fragment * kStripTokens + token : token * kFragments + fragment;
}

Address page_at(PageMap pages, int index) {
  return Addresses(pages.addresses).at[Ints(pages.ids).at[index]];
}

// `strip` counts from the start of the sequence.
Address packed_strip(PageMap pages, int page_table, int head, int side, int strip) {
  const Address page =
      page_at(pages, page_table + strip / kPageStrips * pages.table_step + pages.table_offset);
  const int tile =
      head * (strip_bytes(kKeyBits) + strip_bytes(kValueBits)) + side * strip_bytes(kKeyBits);
  return bytes_after(page, pages.layer_offset + kPageStrips * tile +
                               strip % kPageStrips * strip_bytes(bits_of(side)));
}

Address lead_strip(PageMap pages, int precise_table, int head, int side) {
  const int number = pages.first_strip + 2 * head + side;
  return item_at(page_at(pages, precise_table + number / pages.strips_per_page),
                 number % pages.strips_per_page, strip_bytes(kPreciseBits));
}

// The precise copy of a page: the spilled one of that number, or if that is negative, the tail's.
Address precise_strip(PageMap pages, int precise_table, int spill, int head, int side, int strip) {
  const int number = pages.first_tile + 2 * head + side;
  const Address first =
      spill >= 0 ? pages.spills
                 : page_at(pages, precise_table + pages.lead_pages + number / pages.tiles_per_page);
  const int tile = spill >= 0 ? (spill * kHeads + head) * 2 + side : number % pages.tiles_per_page;
  return item_at(first, tile * kPageStrips + strip % kPageStrips, strip_bytes(kPreciseBits));
}

// The cosine and sine by which a pair of the key bias is turned at a position.
vec2 bias_angle(KeyBiasAngles bias, int position, int pair) {
  const vec2 page = FloatPairs(bias.pages).at[(position >> 6) * 2 * kBiasQuads + pair];
  if (pair < bias.first_exact_pair || pair >= bias.end_exact_pair) return page;
  Floats slot = Floats(row_at(bias.slots, 2 * pair, kPageTokens));
  const int own = position & kPageTokens - 1;
  return page * slot.at[own] + vec2(page.y, -page.x) * slot.at[kPageTokens + own];
}
