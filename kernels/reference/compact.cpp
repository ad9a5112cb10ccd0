#include "kernels/reference/compact.h"

#include <algorithm>
#include <cstring>

#include "kernels/reference/blocks.h"

namespace ternd::reference {
namespace {

static_assert(std::ranges::all_of(kWeightFormats, [](const WeightFormat& format) {
  return format.compact.words() <= kMostCompactWords;
}));

uint32_t quad_codes(const Block& block, int quad) {
  uint32_t codes = 0;
  std::memcpy(&codes, &block.codes[4 * quad], sizeof codes);
  return codes;
}

void write_base_3(const Block& block, uint32_t* words) {
  for (int word = 0; word < 7; ++word) {
    uint32_t numbers = 0;  // each is below 243, so the four never meet
    for (int digit = 0; digit < 4; ++digit) {
      numbers = 3 * numbers + quad_codes(block, 4 * word + digit);
    }
    numbers = 3 * numbers + (word < 4 ? quad_codes(block, 28 + word) : 0);
    for (int shift = 0; shift < 32; shift += 8) {
      words[word] |= ((numbers >> shift & 255) * 256 + 242) / 243 << shift;
    }
  }
}

void add_to_string(uint32_t* string, int bits, int index, uint32_t field) {
  string[index * bits / 32] |= field << (index * bits % 32);
}

void write_entries(const WeightFormat& format, const Block& block, uint32_t* words) {
  const CompactForm& form = format.compact;
  const int top_bit = format.code_bits - 1;
  // No form has more, which GCC for Arm cannot tell.
  const int entries = std::min<int>(form.entries(), std::ssize(block.indices));
  for (int entry = 0; entry < entries; ++entry) {
    uint32_t index = block.indices[entry];
    if (form.packing == Packing::kShiftedEntries) {
      index |= block.codes[entry * form.entry_weights] >> top_bit << form.index_bits;
    }
    add_to_string(words, 8, entry, index & 255);
    add_to_string(words + form.first_high_word(), form.high_bits(), entry, index >> 8);
  }
  for (int quad = 0; quad < 8 * form.sign_words(); ++quad) {
    const uint32_t signs = quad_codes(block, quad) >> top_bit & 0x01010101;
    words[form.code_words() + quad / 8] |= signs << quad % 8;
  }
  for (int j = 0; j < format.sub_blocks(); ++j) {
    add_to_string(words + form.first_sub_scale_word(), 4, j, block.sub_scales[j] / 2);
  }
}

}  // namespace

CompactBlock compact_block(const WeightFormat& format, const std::byte* bytes) {
  Block block;
  decode_block(format.type, bytes, block);
  CompactBlock compact{block.scale};
  if (format.compact.has_codebook()) {
    write_entries(format, block, compact.words.data());
  } else {
    write_base_3(block, compact.words.data());
  }
  return compact;
}

}  // namespace ternd::reference
