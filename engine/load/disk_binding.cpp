#include "engine/load/disk_binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <variant>

#include "engine/base/program_digest.h"

namespace ternd {
namespace {

// Reading all the weights again would double the time that a start takes. A file's stamp changes
// with any edit, and the samples tell apart files whose stamps are equal.
std::string describe_bytes(const MappedFile& part) {
  constexpr size_t kSamples = 64;
  constexpr size_t kSampleBytes = 4096;
  const std::span<const std::byte> bytes = part.bytes();
  Sha256 digest{};
  for (size_t i = 0; i < kSamples; ++i) {
    const std::span<const std::byte> rest = bytes.subspan(bytes.size() / kSamples * i);
    const std::span<const std::byte> sample = rest.first(std::min(kSampleBytes, rest.size()));
    digest = sha256_of({std::as_bytes(std::span(digest)), sample});
    part.release(sample);
  }
  return fmt::format("{} {}\n", part.stamp(), to_hex(digest));
}

// The settings can override any key that is not a list.
std::string describe_weights(const gguf::File* file) {
  if (file == nullptr) return "no file\n";
  std::string text;
  for (const MappedFile& part : file->mappings()) text += describe_bytes(part);
  const auto spell = []<typename T>(const T& value) -> std::string {
    if constexpr (gguf::kIsArray<T>) {
      return "list";
    } else {
      return fmt::format("{}", value);
    }
  };
  for (const auto& [key, value] : file->metadata().entries()) {
    text += fmt::format("{}={}\n", key, std::visit(spell, value));
  }
  return text;
}

// Makes "CPU (AVX2" of "CPU (AVX2, 2 threads)".
std::string without_threads(const std::string& description) {
  const size_t threads = description.rfind(" thread");
  return threads == std::string::npos ? description
                                      : description.substr(0, description.rfind(',', threads));
}

std::string describe_placement(const LoadOptions& options, const LoadedModel& model) {
  std::string text;
  for (const OpenDevice& device : options.devices) {
    if (std::ranges::count(model.backends, device.backend.get()) == 0) continue;
    text += fmt::format("{} {}\n", without_threads(device.backend->description()),
                        device.info.identity);
  }
  const DeviceLayout& layout = model.memory.needs.layout;
  for (const Stage& stage : layout.stages) {
    text += fmt::format("{} layers on {}, experts of {} on {}\n", stage.layers, stage.device,
                        stage.remote_expert_layers, stage.expert_device);
  }
  return text + fmt::format("embedding in stage {}\n", layout.embedding_stage);
}

}  // namespace

StoredModel stored_model(const gguf::File& file, const LoadOptions& options,
                         const LoadedModel& model, const RunnerLimits& limits,
                         const Sha256& calibration) {
  const StatePlan& state = model.memory.needs.state;
  std::string text = program_digest() + describe_weights(&file);
  text += describe_placement(options, model);
  text += fmt::format("{}/{} {} in {}, {} {} {} {}\n", cache_type_name(options.memory.key_type),
                      cache_type_name(options.memory.value_type), to_hex(calibration),
                      fmt::join(state.stage_page_bytes, "+"), limits.state_pages, limits.lead_pages,
                      limits.tail_pages, limits.window_pages);
  // A draft model has a pool of its own, and leaves these pages alone.
  if (model.draft_kind != DraftKind::kNone && model.draft_kind != DraftKind::kModel) {
    text += fmt::format("drafter {} {}", static_cast<int>(model.draft_kind),
                        describe_weights(options.speculation.file));
  }
  if (model.pictures) {
    text += without_threads(model.picture_device) + describe_weights(options.projector.file);
  }
  const int window_blocks = divide_up(std::max(limits.window_tokens - 1, 0), kPageTokens);
  return {.name = options.disk.model_name,
          .binding = sha256_of(text),
          .page_bytes = state.page_bytes,
          .snapshot_pages = limits.state_pages + limits.window_pages * window_blocks};
}

}  // namespace ternd
