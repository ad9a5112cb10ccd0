#include "kernels/gpu/layout.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "kernels/check.h"
#include "kernels/reference/blocks.h"
#include "kernels/reference/codebooks.h"
#include "kernels/reference/compact.h"

namespace ternd::gpu {
namespace {

// Packing this many bytes is worth a thread.
constexpr int64_t kPackTaskBytes = 128 << 10;
constexpr unsigned kMaxPackThreads = 16;

Codec make_codec(const WeightFormat& format) {
  if (!format.is_quantized()) return {.type = format.type};
  const Layout layout = layout_of(format);
  TERND_CHECK(layout.record_bytes() == kPanelRows * format.compact_row_bytes(format.block_weights));
  Codec codec{format.type, kLayoutList.find(layout), layout,
              format.scale_unit / static_cast<float>(layout.operand_factor())};
  for (int code = 0; layout.looks_up && code < 16; ++code) {
    const auto operand = static_cast<uint8_t>(format.level(code) - format.code_offset);
    codec.levels[code / 4] |= uint32_t{operand} << 8 * (code % 4);
  }
  return codec;
}

// Writes one row's part of a record.
class BlockPacker {
 public:
  explicit BlockPacker(const WeightFormat& format)
      : format_(format),
        layout_(layout_of(format)),
        flipped_(layout_.looks_up ? 0 : format.code_offset * kEachByte) {}

  void pack(const std::byte* from, int row, std::byte* record) {
    if (layout_.compact.exists()) return pack_compact(from, row, record);
    reference::decode_block(format_.type, from, block_);
    pack_chunks(0, layout_.low_bits(), layout_.low_chunks(), record + 16 * row);
    std::byte* high = record + layout_.high_offset();
    pack_chunks(layout_.low_bits(), layout_.high_bits(), layout_.high_chunks(), high + 16 * row);
    if (layout_.has_high_word()) pack_high_word(high + 4 * row);
    if (layout_.sub_scale_bits > 0) pack_sub_factors(record + layout_.sub_offset() + 4 * row);
    std::memcpy(record + layout_.scale_offset() + 2 * row, &block_.scale, 2);
    if (layout_.has_min) std::memcpy(record + layout_.min_offset() + 2 * row, &block_.min, 2);
  }

 private:
  using Words = std::array<uint32_t, 4>;

  void pack_compact(const std::byte* from, int row, std::byte* record) const {
    const reference::CompactBlock block = reference::compact_block(format_, from);
    for (int index = 0; index < layout_.compact.words(); ++index) {
      std::memcpy(record + layout_.word_offset(index, row), &block.words[index], 4);
    }
    std::memcpy(record + layout_.scale_offset() + 2 * row, &block.scale, 2);
  }

  Words fields(int slice, int first_bit, int bits) const {
    Words words;
    std::memcpy(words.data(), &block_.codes[slice * kSliceWeights], sizeof words);
    const uint32_t mask = ((1U << bits) - 1) * kEachByte;
    for (uint32_t& word : words) word = (word ^ flipped_) >> first_bit & mask;
    return words;
  }

  void pack_chunks(int first_bit, int bits, int chunks, std::byte* to) const {
    for (int chunk = 0, slice = 0; chunk < chunks; ++chunk) {
      Words packed{};
      for (int shift = 0; shift < 8; shift += bits) {
        const Words words = fields(slice++, first_bit, bits);
        for (int t = 0; t < 4; ++t) packed[t] |= words[t] << shift;
      }
      std::memcpy(to + chunk * kChunkBytes, packed.data(), sizeof packed);
    }
  }

  void pack_high_word(std::byte* to) const {
    uint32_t packed = 0;
    for (int slice = 0; slice < 2; ++slice) {
      const Words words = fields(slice, layout_.low_bits(), 1);
      for (int t = 0; t < 4; ++t) packed |= words[t] << (2 * t + slice);
    }
    std::memcpy(to, &packed, sizeof packed);
  }

  // A sub-scale with an offset is stored in two's complement.
  void pack_sub_factors(std::byte* to) const {
    const int bits = layout_.sub_scale_bits;
    uint64_t pending = 0;
    int pending_bits = 0;
    const auto append = [&](uint32_t factor) {
      pending |= uint64_t{factor & ((1U << bits) - 1)} << pending_bits;
      if ((pending_bits += bits) < 32) return;
      const auto word = static_cast<uint32_t>(pending);
      std::memcpy(to, &word, sizeof word);
      to += kPanelRows * sizeof word;
      pending >>= 32;
      pending_bits -= 32;
    };
    const int count = layout_.sub_blocks();
    for (int j = 0; j < count; ++j) append(block_.sub_scales[j] - format_.sub_scale_offset);
    for (int j = 0; layout_.has_min && j < count; ++j) append(block_.sub_mins[j]);
  }

  const WeightFormat& format_;
  const Layout layout_;
  const uint32_t flipped_;
  reference::Block block_{};
};

// `from` and `to` start at the same panel.
void pack_rows(const Matrix& matrix, const std::byte* from, int64_t first, int64_t end,
               std::byte* to) {
  const WeightFormat& format = weight_format(matrix.type);
  const Codec& codec = codec_of(matrix.type);
  const int64_t row_bytes = format.row_bytes(matrix.columns);
  const int64_t panel_bytes = codec.panel_bytes(matrix.columns);
  if (!format.is_quantized()) {
    for (int64_t row = first; row < end; ++row) {
      std::memcpy(to + row * (panel_bytes / kPanelRows), from + row * row_bytes, row_bytes);
    }
    return;
  }
  BlockPacker packer(format);
  const int record_bytes = codec.layout.record_bytes();
  for (int64_t row = first; row < end; ++row) {
    std::byte* record = to + row / kPanelRows * panel_bytes;
    for (int64_t at = 0; at < row_bytes; at += format.block_bytes, record += record_bytes) {
      packer.pack(from + row * row_bytes + at, static_cast<int>(row % kPanelRows), record);
    }
  }
}

}  // namespace

const Codec& codec_of(WeightType type) {
  static const auto codecs = [] {
    std::array<Codec, std::size(kWeightFormats)> all;
    std::ranges::transform(kWeightFormats, all.begin(), make_codec);
    return all;
  }();
  return codecs[&weight_format(type) - kWeightFormats];
}

std::vector<uint32_t> codebook_operands(WeightType type) {
  const WeightFormat& format = weight_format(type);
  const int weights = format.compact.entry_weights;
  const int bias = format.compact.packing == Packing::kShiftedEntries ? 128 : 0;
  std::vector<uint32_t> words(codec_of(type).layout.codebook_bytes() / 4);
  for (int at = 0; at < 4 * std::ssize(words); ++at) {
    const int level = format.level(reference::entry_rank(format, at / weights, at % weights));
    words[at / 4] |= static_cast<uint32_t>(level - format.code_offset + bias) << at % 4 * 8;
  }
  return words;
}

int64_t matrix_bytes(WeightType type, int rows, int columns) {
  const Codec& codec = codec_of(type);
  const int64_t panel_bytes = codec.panel_bytes(columns);
  int64_t bytes = divide_up(rows, kPanelRows) * panel_bytes;
  if (codec.is_quantized()) {
    // The dp4a product reads a whole turn at the end of a panel, and ignores what is beyond it.
    const int64_t turn_bytes = codec.layout.turn_blocks() * codec.layout.record_bytes();
    bytes += round_up(panel_bytes, turn_bytes) - panel_bytes;
  }
  return bytes;
}

std::vector<std::byte> pack_panels(const Matrix& to, int first_row,
                                   std::span<const std::byte> rows) {
  static_assert(Backend::kUploadRows % kPanelRows == 0);
  const int64_t count = std::ssize(rows) / weight_format(to.type).row_bytes(to.columns);
  TERND_CHECK(first_row % kPanelRows == 0 && first_row + count <= to.rows);
  const int64_t panel_bytes = codec_of(to.type).panel_bytes(to.columns);
  std::vector<std::byte> packed(divide_up<int64_t>(count, kPanelRows) * panel_bytes);

  const int64_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxPackThreads);
  const int64_t tasks = std::clamp<int64_t>(std::ssize(rows) / kPackTaskBytes, 1, threads);
  const int64_t task_rows = round_up<int64_t>(divide_up(count, tasks), kPanelRows);
  const auto pack = [&](int64_t first) {
    pack_rows(to, rows.data(), first, std::min(first + task_rows, count), packed.data());
  };
  {
    std::vector<std::jthread> helpers;
    for (int64_t first = task_rows; first < count; first += task_rows) {
      helpers.emplace_back(pack, first);
    }
    pack(0);
  }
  return packed;
}

std::vector<std::byte> pack_signs(std::span<const float> signs) {
  std::vector<std::byte> bits(round_up<size_t>(signs.size(), kLongestBlock) / 8);
  for (size_t k = 0; k < signs.size(); ++k) {
    if (signs[k] < 0) bits[k / 8] |= std::byte{1} << k % 8;
  }
  return bits;
}

}  // namespace ternd::gpu
