#include "engine/commands/inspect/model_report.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/gguf/file.h"
#include "engine/gguf/format.h"
#include "engine/load/device_choice.h"
#include "engine/load/encoder_plan.h"
#include "engine/load/input_framer.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/reference/turbo_codec.h"
#include "kernels/types.h"

namespace ternd {
namespace {

MemoryNeeds needs_on_cpu(const gguf::File& file, const ModelSpec& model,
                         const MemoryOptions& options) {
  const int step_tokens = largest_step(model, cpu_device().info);
  return memory_needs(file, model, options,
                      DeviceLayout::on_one_device(model.layer_count(), step_tokens));
}

int64_t request_cache_bytes(const MemoryNeeds& needs, int context) {
  const StatePlan& state = needs.state;
  const int64_t pages =
      needs.pool_pages(divide_up<int64_t>(context, kPageTokens)) - state.state_pages;
  if (state.page_bytes > INT64_MAX / 2 / pages) fail("no memory could hold the model's cache");
  return pages * state.page_bytes;
}

std::optional<int64_t> pool_tokens(const MemoryNeeds& needs, const ModelSpec& model,
                                   const MemoryOptions& options, const DeviceMemory& cpu) {
  try {
    return int64_t{plan_memory(needs, model.context, options, {&cpu, 1}).pages} * kPageTokens;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<CacheReport> report_cache_types(const gguf::File& file, const ModelSpec& model,
                                            MemoryOptions options, int context) {
  const bool suits_turbo = std::ranges::all_of(model.layers, [](const LayerSpec& layer) {
    return !layer.attention() || turbo::HeadRotation::exists(layer.attention()->head_size);
  });
  std::vector<CacheReport> reports;
  for (const CacheType type : kCacheTypes) {
    if (suits_turbo || !is_turbo(type)) reports.push_back({type, type});
  }
  for (const CacheType type : kCacheTypes) {
    if (suits_turbo && is_turbo(type)) reports.push_back({CacheType::kQ8_0, type});
  }
  const DeviceMemory cpu{cpu_device().info, available_memory_bytes()};
  for (CacheReport& report : reports) {
    options.key_type = report.key_type;
    options.value_type = report.value_type;
    const MemoryNeeds needs = needs_on_cpu(file, model, options);
    report.bytes_per_token = needs.state.page_bytes / kPageTokens;
    report.bytes = request_cache_bytes(needs, context);
    report.pool_tokens = pool_tokens(needs, model, options, cpu);
  }
  return reports;
}

MemoryReport report_memory(const gguf::File& file, const ModelSpec& model,
                           const MemoryOptions& options) {
  const int context = options.context.value_or(model.context);
  if (model.is_encoder) {
    const int positions = std::min(context, model.context);
    const MemoryNeeds needs = encoder_needs(file, model, positions, kMainDevice, 1);
    return {positions, needs.weight_bytes, needs.scratch_bytes};
  }
  const MemoryNeeds needs = needs_on_cpu(file, model, options);
  return {.context = context,
          .weight_bytes = needs.weight_bytes,
          .scratch_bytes = needs.scratch_bytes,
          .cache_bytes_per_token = needs.state.page_bytes / kPageTokens,
          .cache_bytes = request_cache_bytes(needs, context),
          .state_bytes = needs.state.state_pages * needs.state.page_bytes,
          .cache_types = report_cache_types(file, model, options, context)};
}

}  // namespace

std::vector<TensorGroup> group_tensors(const gguf::File& file) {
  std::vector<TensorGroup> groups;
  const auto add = [&](uint32_t type_id, const std::vector<int64_t>& shape, size_t bytes) {
    const std::string type = gguf::tensor_type_name(type_id);
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const TensorGroup& each) { return each.type == type; });
    if (group == groups.end()) group = groups.insert(group, {.type = type});
    ++group->tensors;
    group->parameters += std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    group->bytes += static_cast<int64_t>(bytes);
  };
  for (const gguf::Tensor& tensor : file.tensors()) {
    add(static_cast<uint32_t>(tensor.type), tensor.shape, tensor.data.size());
  }
  for (const gguf::TensorEntry& tensor : file.unsupported_tensors()) {
    add(tensor.type_id, tensor.shape, tensor.bytes);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const TensorGroup& a, const TensorGroup& b) { return a.bytes > b.bytes; });
  return groups;
}

std::string cache_name(CacheType key_type, CacheType value_type) {
  if (key_type == value_type) return std::string(cache_type_name(key_type));
  return fmt::format("{} keys and {} values", cache_type_name(key_type),
                     cache_type_name(value_type));
}

ModelReport inspect_model(const std::filesystem::path& path, const MemoryOptions& options) {
  const gguf::File file = gguf::File::open_any_types(path);
  ModelReport report{.gguf_version = file.version(),
                     .parts = file.parts(),
                     .file_bytes = file.size_bytes(),
                     .metadata = file.metadata(),
                     .tensor_groups = group_tensors(file)};
  for (const TensorGroup& group : report.tensor_groups) report.parameters += group.parameters;
  try {
    file.refuse_unsupported_tensors();
    if (is_projector(file)) {
      report.projector = plan_projector({.file = &file});
      return report;
    }
    const ModelSpec& model = report.spec.emplace(read_model_spec(file));
    report.memory = report_memory(file, model, options);
    // A separate MTP head's shapes can be checked only against the model that it will draft for.
    if (!is_only_mtp_head(file, model)) {
      check_tensors(model, file);
    } else if (model.rotation) {
      check_hadamard_contract(*model.rotation, file, model);
    }
    const Tokenizer tokenizer(file.metadata());
    if (!model.generates()) {
      const InputFramer must_load(model, file.metadata(), tokenizer, report.memory->context);
    }
  } catch (const Error& error) {
    report.problem = message_of(error);
  }
  return report;
}

}  // namespace ternd
