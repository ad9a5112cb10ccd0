#include "kernels/vulkan/weights.h"

#include <bit>
#include <cmath>
#include <string>

#include "kernels/device_error.h"
#include "kernels/gpu/layout.h"

namespace ternd::vulkan {
namespace {

constexpr int kFloatBlockSlices = 8;
constexpr int kLevelPairs = 256;
constexpr int kLargestHadamardBlock = 8192;

// Each group copies its codebook, so a larger one is read where it lies.
constexpr int kMostSharedCodebookWords = 1024;

int packing_of(const gpu::Codec& codec) {
  if (codec.type == WeightType::kF32) return shader::kF32Weights;
  if (codec.type == WeightType::kF16) return shader::kF16Weights;
  if (codec.type == WeightType::kBF16) return shader::kBF16Weights;
  switch (codec.layout.compact.packing) {
    case Packing::kBase3: return shader::kBase3Codes;
    case Packing::kSignedEntries: return shader::kSignedEntries;
    case Packing::kShiftedEntries: return shader::kShiftedEntries;
    default: return codec.layout.looks_up ? shader::kLookedUpCodes : shader::kPlainCodes;
  }
}

// For codes that are looked up, it has the two operands of each byte.
std::vector<uint32_t> make_codebook(const gpu::Codec& codec) {
  if (packing_of(codec) != shader::kLookedUpCodes) return gpu::codebook_operands(codec.type);
  const auto operand = [&](int code) { return codec.levels[code / 4] >> 8 * (code % 4) & 255; };
  std::vector<uint32_t> pairs;
  for (int byte = 0; byte < kLevelPairs; ++byte)
    pairs.push_back(operand(byte % 16) | operand(byte / 16) << 16);
  return pairs;
}

}  // namespace

Matrix Weights::allocate(WeightType type, int rows, int columns) {
  const int64_t panel_bytes = gpu::codec_of(type).panel_bytes(columns);
  return {
      .type = type,
      .rows = rows,
      .columns = columns,
      .buffer = stream_.allocate_units(divide_up(rows, gpu::kPanelRows) * panel_bytes, panel_bytes),
      .is_compact = weight_format(type).compact.exists()};
}

void Weights::upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows) {
  const int64_t offset =
      first_row / gpu::kPanelRows * gpu::codec_of(to.type).panel_bytes(to.columns);
  stream_.upload(gpu::pack_panels(to, first_row, rows), to.buffer.at(offset));
}

Buffer Weights::upload_signs(std::span<const float> signs) {
  const std::vector<std::byte> bits = gpu::pack_signs(signs);
  const Buffer buffer = stream_.allocate(std::ssize(bits));
  stream_.upload(bits, buffer);
  return buffer;
}

shader::Weights Weights::describe(const Matrix& matrix, int experts, Address places) {
  const gpu::Codec& codec = gpu::codec_of(matrix.type);
  const int64_t panel_bytes = codec.panel_bytes(matrix.columns);
  shader::Weights weights{.address = address(matrix.buffer),
                          .panel_bytes = static_cast<int>(panel_bytes),
                          .rows = matrix.rows / experts,
                          .columns = matrix.columns};
  if (places != 0) {
    weights.address = places;
    weights.chunk_panels = weights.rows / gpu::kPanelRows;
  } else if (const Allocation& allocation = allocation_of(matrix.buffer);
             allocation.chunks.size() > 1) {
    TERND_CHECK(matrix.buffer.offset == 0);
    weights.address = stream_.table_of(matrix.buffer, allocation.chunk_bytes);
    weights.chunk_panels = static_cast<int>(allocation.chunk_bytes / panel_bytes);
  }
  if (codec.layout.looks_up) {
    Address& codebook = codebooks_[matrix.type];
    if (codebook == 0) {
      const std::vector<uint32_t> words = make_codebook(codec);
      codebook = stream_.keep(std::as_bytes(std::span(words)));
    }
    weights.codebook = codebook;
  }
  return weights;
}

Variant weights_variant(const Shader& of, int threads, WeightType type) {
  const gpu::Codec& codec = gpu::codec_of(type);
  Variant variant(of, threads, {packing_of(codec), block_slices(type), sub_block_slices(type)});
  if (!codec.is_quantized()) return variant.add({8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0});
  const gpu::Layout& layout = codec.layout;
  const CompactForm& compact = layout.compact;
  const int codebook_words = compact.has_codebook() ? layout.codebook_bytes() / 4
                             : layout.looks_up      ? kLevelPairs
                                                    : 0;
  return variant.add(
      {layout.low_bits(), compact.has_codebook() ? compact.high_bits() : layout.high_bits(),
       layout.operand_shift(), layout.sub_scale_bits, layout.sub_words(), layout.has_min ? 1 : 0,
       layout.chunks(), layout.scale_offset(), layout.record_bytes(),
       std::bit_cast<int>(codec.unit), std::max(compact.entry_weights / gpu::kQuadWeights, 1),
       codebook_words <= kMostSharedCodebookWords ? codebook_words : 0});
}

int block_slices(WeightType type) {
  const gpu::Codec& codec = gpu::codec_of(type);
  return codec.is_quantized() ? codec.layout.slices() : kFloatBlockSlices;
}

int sub_block_slices(WeightType type) {
  const gpu::Codec& codec = gpu::codec_of(type);
  return codec.is_quantized() ? codec.layout.sub_block_weights / gpu::kSliceWeights
                              : kFloatBlockSlices;
}

int part_columns(const Matrix& matrix) {
  const int block = matrix.basis ? matrix.basis->block : 1;
  if (block <= kLargestHadamardBlock) return std::max(block, 1024);
  throw DeviceError("Hadamard blocks of " + std::to_string(block) +
                    " are not supported with Vulkan (only up to " +
                    std::to_string(kLargestHadamardBlock) + ")");
}

shader::Basis describe_basis(const Matrix& matrix) {
  if (!matrix.basis) return {};
  const Hadamard& hadamard = *matrix.basis;
  const bool moves_heads = hadamard.key_heads != 1 && hadamard.key_heads != hadamard.value_heads;
  return {.signs = address(hadamard.signs),
          .scale = 1 / std::sqrt(static_cast<float>(hadamard.block)),
          .head_size = moves_heads ? matrix.columns / hadamard.value_heads : 0,
          .key_heads = hadamard.key_heads,
          .per_key_head = hadamard.value_heads / hadamard.key_heads};
}

}  // namespace ternd::vulkan
