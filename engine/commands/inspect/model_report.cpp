#include "engine/commands/inspect/model_report.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/architectures/hadamard_contract.h"
#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/gguf/file.h"
#include "engine/gguf/format.h"
#include "engine/tokenizer/tokenizer.h"
#include "kernels/reference/turbo_codec.h"
#include "kernels/types.h"

namespace ternd {
namespace {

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

int64_t request_cache_bytes(const MemoryNeeds& needs, int context) {
  const int64_t pages =
      divide_up<int64_t>(context, kPageTokens) + needs.lead_pages + needs.tail_pages;
  if (needs.page_bytes > INT64_MAX / 2 / pages) fail("no memory could hold the model's cache");
  return pages * needs.page_bytes;
}

std::optional<int64_t> pool_tokens(const MemoryNeeds& needs, const ModelConfig& config,
                                   const MemoryOptions& options, int64_t available_bytes) {
  try {
    return int64_t{plan_memory(needs, config, options, available_bytes).pages} * kPageTokens;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<CacheReport> report_cache_types(const gguf::File& file, const ModelConfig& config,
                                            MemoryOptions options, int context) {
  std::vector<CacheReport> reports;
  for (const CacheType type : kCacheTypes) reports.push_back({type, type});
  for (const CacheType type : kCacheTypes) {
    if (is_turbo(type)) reports.push_back({CacheType::kQ8_0, type});
  }
  if (!turbo::HeadRotation::exists(config.head_size)) {
    std::erase_if(reports, [](const CacheReport& report) { return is_turbo(report.value_type); });
  }
  const int64_t available_bytes = available_memory_bytes();
  for (CacheReport& report : reports) {
    options.key_type = report.key_type;
    options.value_type = report.value_type;
    const MemoryNeeds needs = memory_needs(file, config, options);
    report.bytes_per_token = needs.page_bytes / kPageTokens;
    report.bytes = request_cache_bytes(needs, context);
    report.pool_tokens = pool_tokens(needs, config, options, available_bytes);
  }
  return reports;
}

MemoryReport report_memory(const gguf::File& file, const ModelConfig& config,
                           const MemoryOptions& options) {
  const MemoryNeeds needs = memory_needs(file, config, options);
  const int context = options.context.value_or(config.context);
  return {.context = context,
          .weight_bytes = needs.weight_bytes,
          .scratch_bytes = needs.scratch_bytes,
          .cache_bytes_per_token = needs.page_bytes / kPageTokens,
          .cache_bytes = request_cache_bytes(needs, context),
          .state_bytes = needs.state_pages * needs.page_bytes,
          .cache_types = report_cache_types(file, config, options, context)};
}

}  // namespace

std::string cache_name(CacheType key_type, CacheType value_type) {
  if (key_type == value_type) return std::string(cache_type_name(key_type));
  return fmt::format("{} keys and {} values", cache_type_name(key_type),
                     cache_type_name(value_type));
}

ModelOutline outline_model(const ModelConfig& config, const gguf::Metadata& metadata) {
  const std::optional<HadamardContract> contract = read_hadamard_contract(metadata);
  return {.architecture = config.architecture,
          .attention_layers = config.attention_layers(),
          .recurrent_layers = config.recurrent_layers(),
          .draft_layers = config.draft_layers,
          .experts = config.experts.count,
          .experts_used = config.experts.used,
          .rotation_block = contract ? contract->block_size : 0};
}

std::string to_string(const ModelOutline& outline) {
  std::string text = fmt::format("{}, {} layers", outline.architecture,
                                 outline.attention_layers + outline.recurrent_layers);
  if (outline.recurrent_layers > 0) {
    text += fmt::format(" ({} recurrent, {} attention)", outline.recurrent_layers,
                        outline.attention_layers);
  }
  if (outline.draft_layers > 0) text += ", an MTP head";
  if (outline.experts > 0) {
    text += fmt::format(", {} of {} experts a token", outline.experts_used, outline.experts);
  }
  if (outline.rotation_block > 0) {
    text += fmt::format(", rotated in blocks of {}", outline.rotation_block);
  }
  return text;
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
    const ModelConfig config = read_model_config(file);
    report.outline = outline_model(config, file.metadata());
    report.memory = report_memory(file, config, options);
    if (const auto contract = read_hadamard_contract(file.metadata())) {
      check_hadamard_contract(*contract, file, config);
    }
    const Tokenizer must_load(file.metadata());
  } catch (const Error& error) {
    report.problem = error.what();
  }
  return report;
}

}  // namespace ternd
