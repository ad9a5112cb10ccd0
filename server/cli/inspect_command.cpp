#include "server/cli/commands.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstdio>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "engine/commands/inspect/model_report.h"
#include "engine/load/model_plan.h"
#include "kernels/check.h"
#include "server/config/config.h"
#include "server/config/flag_names.h"
#include "server/config/settings.h"

namespace ternd {
namespace {

namespace json = boost::json;

constexpr size_t kMaxShownElements = 16;
constexpr size_t kMaxShownTextBytes = 60;

struct InspectArguments {
  std::filesystem::path path;
  Config config;
  bool as_json = false;
};

template <typename T>
std::string as_text(const T& value) {
  if constexpr (gguf::kIsArray<T>) {
    if (value.size() > kMaxShownElements) return fmt::format("[{} elements]", value.size());
    std::string list;
    for (size_t i = 0; i < value.size(); ++i) {
      list += (i > 0 ? ", " : "") + as_text<typename T::value_type>(value[i]);
    }
    return "[" + list + "]";
  } else if constexpr (std::is_same_v<T, std::string>) {
    return excerpt(to_valid_utf8(value), kMaxShownTextBytes);
  } else {
    return fmt::format("{}", value);
  }
}

template <typename T>
json::value as_json(const T& value) {
  if constexpr (gguf::kIsArray<T>) {
    if (value.size() > kMaxShownElements) return json::object{{"length", value.size()}};
    json::array list;
    for (const auto& element : value) list.push_back(as_json<typename T::value_type>(element));
    return list;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return json::string(to_valid_utf8(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) return nullptr;
    // Through its shortest spelling, so that an f32 of 0.7 does not become 0.699999988.
    return std::strtod(as_text(value).c_str(), nullptr);
  } else {
    return value;
  }
}

std::string format_count(int64_t count) {
  const auto value = static_cast<double>(count);
  if (value >= 1e9) return fmt::format("{:.2f} B", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.1f} M", value / 1e6);
  return std::to_string(count);
}

void print_metadata(const gguf::Metadata& metadata) {
  fmt::print("\nMetadata\n");
  for (const auto& [key, value] : metadata.entries()) {
    const std::string text = std::visit([](const auto& held) { return as_text(held); }, value);
    fmt::print("  {:<42} {}\n", as_text(key), text);
  }
}

void print_tensor_groups(const std::vector<TensorGroup>& groups) {
  fmt::print("\n{:<18} {:>7} {:>12} {:>12}\n", "Tensor types", "Tensors", "Parameters", "Size");
  for (const TensorGroup& group : groups) {
    fmt::print("  {:<16} {:>7} {:>12} {:>12}\n", group.type, group.tensors,
               format_count(group.parameters), format_size(group.bytes));
  }
}

void print_memory(const MemoryReport& memory, CacheType cache_type) {
  const auto line = [](std::string_view label, int64_t bytes) {
    fmt::print("  {:<37} {:>12}\n", label, format_size(bytes));
  };
  fmt::print("\nMemory needed\n");
  line("Weights", memory.weight_bytes);
  line("Scratch", memory.scratch_bytes);
  if (memory.cache_types.empty()) {
    line("Total", memory.total_bytes());
    return fmt::print("  An encoder has no cache. An input has at most {} tokens.\n",
                      memory.context);
  }
  line(fmt::format("Cache for {} tokens", memory.context), memory.cache_bytes);
  if (memory.state_bytes > 0) line("Recurrent state", memory.state_bytes);
  line("Total", memory.total_bytes());
  fmt::print("  Each token takes {} of {} cache.\n", format_size(memory.cache_bytes_per_token),
             cache_type_name(cache_type));
  if (memory.state_bytes > 0) {
    fmt::print("  Each further sequence, and each snapshot, takes another state.\n");
  }
}

void print_cache_types(const MemoryReport& memory) {
  constexpr std::string_view kRow = "{:<31} {:>10} {:>15} {:>15}\n";
  fmt::print("\n");
  fmt::print(kRow, "Cache types", "A token", fmt::format("{} tokens", memory.context),
             "Pool, in tokens");
  for (const CacheReport& cache : memory.cache_types) {
    fmt::print(kRow, "  " + cache_name(cache.key_type, cache.value_type),
               format_size(cache.bytes_per_token), format_size(cache.bytes),
               cache.pool_tokens ? std::to_string(*cache.pool_tokens) : "does not fit");
  }
}

void print_projector(const ProjectorPlan& projector) {
  fmt::print(
      "\nProjector\n  {}\n  It needs {} for weights, and {} of scratch for up to {} tokens.\n",
      to_string(projector.format.spec()), format_size(projector.weight_bytes),
      format_size(projector.scratch_bytes), projector.format.most_tokens());
}

json::object projector_json(const ProjectorPlan& projector) {
  const ProjectorSpec& spec = projector.format.spec();
  return {{"type", projector_name(spec.kind)},
          {"model_width", spec.model_width},
          {"most_tokens", projector.format.most_tokens()},
          {"weight_bytes", projector.weight_bytes},
          {"scratch_bytes", projector.scratch_bytes}};
}

void print_text(const InspectArguments& arguments, const ModelReport& report) {
  const std::string parts = report.parts > 1 ? fmt::format(" in {} parts", report.parts) : "";
  fmt::print("{}: GGUF version {}, {}{}, {} parameters\n", arguments.path.string(),
             report.gguf_version, format_size(report.file_bytes), parts,
             format_count(report.parameters));
  print_metadata(report.metadata);
  if (report.spec) fmt::print("\nModel\n  {}\n", to_string(*report.spec));
  if (report.projector) print_projector(*report.projector);
  print_tensor_groups(report.tensor_groups);
  if (!report.memory) return;
  print_memory(*report.memory, arguments.config.memory.key_type);
  if (!report.spec->is_encoder) print_cache_types(*report.memory);
}

json::object spec_json(const ModelSpec& model) {
  return {{"kind", kind_name(model_kind(model))},
          {"vector_size", model.vector_size()},
          {"attention_layers", model.attention_layers()},
          {"recurrent_layers", model.recurrent_layers()},
          {"mtp_layers", model.mtp_blocks},
          {"experts", model.experts().count},
          {"experts_used", model.experts().used},
          {"rotation_block", model.rotation ? model.rotation->block_size : 0}};
}

json::object cache_json(const CacheReport& cache) {
  return {{"key_type", cache_type_name(cache.key_type)},
          {"value_type", cache_type_name(cache.value_type)},
          {"bytes_per_token", cache.bytes_per_token},
          {"bytes", cache.bytes},
          {"pool_tokens", cache.pool_tokens ? json::value(*cache.pool_tokens) : nullptr}};
}

json::object memory_json(const MemoryReport& memory, CacheType cache_type) {
  json::array cache_types;
  for (const CacheReport& cache : memory.cache_types) cache_types.push_back(cache_json(cache));
  return {{"context", memory.context},
          {"cache_type", cache_type_name(cache_type)},
          {"weight_bytes", memory.weight_bytes},
          {"scratch_bytes", memory.scratch_bytes},
          {"cache_bytes_per_token", memory.cache_bytes_per_token},
          {"cache_bytes", memory.cache_bytes},
          {"state_bytes", memory.state_bytes},
          {"total_bytes", memory.total_bytes()},
          {"cache_types", std::move(cache_types)}};
}

void print_report_as_json(const InspectArguments& arguments, const ModelReport& report) {
  json::object metadata;
  for (const auto& [key, value] : report.metadata.entries()) {
    metadata[to_valid_utf8(key)] =
        std::visit([](const auto& held) { return as_json(held); }, value);
  }
  json::object types;
  for (const TensorGroup& group : report.tensor_groups) {
    types[group.type] = {
        {"tensors", group.tensors}, {"parameters", group.parameters}, {"bytes", group.bytes}};
  }
  json::object document = {{"path", to_valid_utf8(arguments.path.string())},
                           {"gguf_version", report.gguf_version},
                           {"parts", report.parts},
                           {"file_bytes", report.file_bytes},
                           {"parameters", report.parameters},
                           {"metadata", std::move(metadata)},
                           {"tensor_types", std::move(types)},
                           {"model", nullptr},
                           {"memory", nullptr},
                           {"problem", nullptr}};
  if (report.spec) document["model"] = spec_json(*report.spec);
  if (report.projector) document["projector"] = projector_json(*report.projector);
  if (report.memory) {
    document["memory"] = memory_json(*report.memory, arguments.config.memory.key_type);
  }
  if (report.problem) document["problem"] = to_valid_utf8(with_flags(*report.problem));
  fmt::print("{}\n", json_text(document));
}

void run_inspect(const InspectArguments& arguments) {
  for (const std::string& note : arguments.config.notes) fmt::print(stderr, "{}\n", note);
  const ModelReport report = inspect_model(arguments.path, arguments.config.memory);
  if (arguments.as_json) {
    print_report_as_json(arguments, report);
  } else {
    print_text(arguments, report);
  }
  if (!report.problem) return;
  std::fflush(stdout);  // so that the cause comes last where both streams go to one place
  fail("{}: {}", arguments.path.string(), with_flags(*report.problem));
}

// Only the flag counts here, and no variable or file.
Option option_of_serve(std::string_view key, const std::shared_ptr<InspectArguments>& arguments) {
  const auto setting = std::ranges::find(settings(), key, &Setting::key);
  TERND_CHECK(setting != settings().end());
  return {.names = std::string(setting->flags),
          .value_name = std::string(setting->value_name),
          .help = std::string(setting->help),
          .set = [=](const std::string& value) { setting->apply(arguments->config, value); }};
}

}  // namespace

Command inspect_command() {
  const auto arguments = std::make_shared<InspectArguments>();
  std::vector<Option> options = {
      {.names = "file",
       .value_name = "FILE",
       .help = "A GGUF file",
       .set = [=](const std::string& value) { arguments->path = value; },
       .required = true},
      option_of_serve("model.context", arguments),
      option_of_serve("cache.type", arguments),
      option_of_serve("cache.memory", arguments),
      {.names = "--json",
       .help = "Print one JSON object",
       .set = [=](const std::string& value) { arguments->as_json = parse_boolean(value); }},
  };
  return {.name = "inspect",
          .summary = "Show a model's metadata, tensor types and memory needs",
          .example = "ternd inspect model.gguf -c 4096 --kv-cache-type q8_0",
          .options = std::move(options),
          .run = [=] { run_inspect(*arguments); }};
}

}  // namespace ternd
