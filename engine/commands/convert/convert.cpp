#include "engine/commands/convert/convert.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/within_file.h"
#include "engine/commands/convert/architecture.h"
#include "engine/commands/convert/projector.h"
#include "engine/commands/convert/purpose.h"
#include "engine/commands/convert/safetensors.h"
#include "engine/commands/convert/tensor_plan.h"
#include "engine/commands/convert/text_settings.h"
#include "engine/commands/convert/weight_codec.h"
#include "engine/gguf/writer.h"
#include "kernels/types.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;
using convert::PlannedTensor;

constexpr int64_t kSliceWeights = 1 << 20;

void describe_file(const fs::path& folder, WeightType type, gguf::Metadata& metadata) {
  constexpr uint32_t kMostlyF16 = 1;
  constexpr uint32_t kMostlyQ8_0 = 7;
  constexpr uint32_t kQuantizationVersion = 2;
  metadata.set("general.type", std::string("model"));
  metadata.set("general.name", fs::canonical(folder).filename().string());
  metadata.set("general.file_type", type == WeightType::kF16 ? kMostlyF16 : kMostlyQ8_0);
  metadata.set("general.quantization_version", kQuantizationVersion);
}

void check_paths(const fs::path& folder, const fs::path& output) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) fail("{} is not a folder", folder.string());
  if (output.extension() == ".safetensors" || output.extension() == ".json") {
    fail("{} is no name for a GGUF file, and could replace a part of the model", output.string());
  }
}

int64_t source_row(const PlannedTensor& tensor, int64_t row) {
  if (!tensor.picked_rows.empty()) return tensor.picked_rows[row];
  if (tensor.head_rows == 0) return row;
  const int64_t in_head = row % tensor.head_rows;
  return row - in_head + in_head / 2 + in_head % 2 * (tensor.head_rows / 2);
}

// Calls `on_slice` with the size of each slice of the source that is done.
void write_tensor(const PlannedTensor& tensor, gguf::Writer& writer,
                  const std::function<void(int64_t bytes)>& on_slice) {
  const convert::SourceTensor& source = *tensor.source;
  const WeightFormat& format = weight_format(tensor.target.type);
  const int64_t columns = source.shape.back();
  const int64_t source_row_bytes = tensor.source_row_bytes();
  const int64_t rows = tensor.rows();
  // A slice is whole heads, so that it reads the same rows as it writes.
  const int64_t slice_rows =
      round_up(divide_up(kSliceWeights, columns), std::max<int64_t>(1, tensor.head_rows));

  std::vector<float> weights(columns);
  std::vector<std::byte> slice;
  for (int64_t first = 0; first < rows; first += slice_rows) {
    const int64_t count = std::min(slice_rows, rows - first);
    slice.resize(count * format.row_bytes(columns));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = source_row(tensor, first + i);
      convert::load_weights(source.type, &source.data[row * source_row_bytes], weights);
      if (!convert::weights_fit(format.type, weights)) {
        fail("row {} of tensor {} has a value that is not finite, or too large for {}", row,
             quote(tensor.source_name), format.name);
      }
      convert::store_weights(format.type, weights, &slice[i * format.row_bytes(columns)]);
    }
    writer.write(slice);
    source.file->release(source.data.first((first + count) * source_row_bytes));
    on_slice(count * source_row_bytes);
  }
}

void write_planned(const fs::path& output, const gguf::Metadata& metadata,
                   std::span<const float> rope_divisors, std::span<const PlannedTensor> plan,
                   const std::function<void(double fraction)>& on_progress) {
  std::vector<gguf::TensorDeclaration> declarations;
  if (!rope_divisors.empty()) {
    declarations.push_back(
        {gguf_name(TensorRole::kRopeDivisors), WeightType::kF32, {std::ssize(rope_divisors)}});
  }
  double total_bytes = 0;
  for (const PlannedTensor& tensor : plan) {
    declarations.push_back(tensor.target);
    total_bytes += static_cast<double>(tensor.rows() * tensor.source_row_bytes());
  }

  gguf::Writer writer(output, metadata, declarations);
  writer.write(std::as_bytes(rope_divisors));
  double done_bytes = 0;
  for (const PlannedTensor& tensor : plan) {
    write_tensor(tensor, writer, [&](int64_t bytes) {
      done_bytes += static_cast<double>(bytes);
      if (on_progress) on_progress(done_bytes / total_bytes);
    });
  }
  writer.commit();
}

}  // namespace

void convert_model(const fs::path& folder, WeightType type, const fs::path& output,
                   const std::function<void(double fraction)>& on_progress) {
  if (type != WeightType::kF16 && type != WeightType::kQ8_0) {
    fail("a model can be converted to F16 or Q8_0, not to {}", weight_format(type).name);
  }
  check_paths(folder, output);
  gguf::Metadata metadata;
  const auto whole = convert::Json::read(folder / "config.json");
  const convert::Json config = describes_projector(whole) ? whole["text_config"] : whole;
  convert::SourceModel model = convert_config(config, read_purpose(folder, config), metadata);
  model.is_beside_projector = describes_projector(whole);
  const convert::Checkpoint checkpoint(folder);
  describe_file(folder, type, metadata);
  convert_text_settings(folder, config, model.spec.vocabulary, metadata);
  if (model.spec.scores > 0 && !model.spec.is_encoder) finish_causal_ranker(model, metadata);
  const auto plan = within_file(folder, [&] { return plan_tensors(model, checkpoint, type); });
  write_planned(output, metadata, model.rope_divisors, plan, on_progress);
}

bool has_projector(const fs::path& folder) {
  return convert::describes_projector(convert::Json::read(folder / "config.json"));
}

void convert_projector(const fs::path& folder, const fs::path& output,
                       const std::function<void(double fraction)>& on_progress) {
  check_paths(folder, output);
  gguf::Metadata metadata;
  const convert::Checkpoint checkpoint(folder);
  const auto plan = plan_projector_file(folder, convert::Json::read(folder / "config.json"),
                                        checkpoint, metadata);
  describe_file(folder, WeightType::kF16, metadata);
  metadata.set("general.type", std::string("mmproj"));
  write_planned(output, metadata, {}, plan, on_progress);
}

}  // namespace ternd
