#include "kernels/cuda/product/operands.h"
#include "kernels/cuda/product/products.h"
#include "kernels/gpu/layout.h"

namespace ternd::cuda {

// A matrix's codebook lies just before its first panel.
Matrix allocate_matrix(Stream& stream, WeightType type, int rows, int columns) {
  const Layout& layout = codec_of(type).layout;
  const int64_t bytes = layout.codebook_bytes() + matrix_bytes(type, rows, columns);
  // The last row's last chunk of halves must be finite.
  const bool is_ragged = !codec_of(type).is_quantized() && columns % kHalfChunkColumns != 0;
  const std::vector<std::byte> zeros(is_ragged ? kHalfChunkColumns : 0);
  const Buffer memory{stream.allocate(bytes + std::ssize(zeros))};
  stream.upload(zeros, address(memory) + bytes);
  if (layout.compact.has_codebook()) {
    const std::vector<uint32_t> operands = codebook_operands(type);
    stream.upload(std::as_bytes(std::span(operands)), address(memory));
  }
  return {.type = type,
          .rows = rows,
          .columns = columns,
          .buffer = memory.at(layout.codebook_bytes()),
          .is_compact = layout.compact.exists()};
}

void upload_rows(Stream& stream, const Matrix& to, int first_row, std::span<const std::byte> rows) {
  const int64_t offset = first_row / kPanelRows * codec_of(to.type).panel_bytes(to.columns);
  stream.upload(pack_panels(to, first_row, rows), address(to.buffer) + offset);
}

Buffer upload_signs(Stream& stream, std::span<const float> signs) {
  const std::vector<std::byte> bits = pack_signs(signs);
  const Buffer buffer{stream.allocate(std::ssize(bits))};
  stream.upload(bits, address(buffer));
  return buffer;
}

}  // namespace ternd::cuda
