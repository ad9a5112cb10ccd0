#include "server/cli/model_facts.h"

#include <fmt/format.h>

#include <chrono>

#include "engine/base/file_time.h"
#include "engine/base/json.h"
#include "engine/commands/inspect/model_report.h"
#include "engine/load/model_plan.h"
#include "server/base/version.h"
#include "server/cli/model_source.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

std::string hex_digest_of(std::string_view text) {
  return fmt::format("{:02x}", fmt::join(hash_key(text), ""));
}

std::chrono::nanoseconds modified_at(const fs::path& path) {
  const std::optional<fs::file_time_type> time = write_time_of(path);
  if (!time) return {};
  return std::chrono::file_clock::to_sys(*time).time_since_epoch();
}

std::string stamp_file(const fs::path& path) {
  std::error_code absent;
  return fmt::format("{} {};", fs::file_size(path, absent), modified_at(path).count());
}

// The cache's size, the slots and speculation do not, and the placement is in the device's name.
bool may_change_replies(std::string_view key) {
  for (const char* other : {"path", "name", "aliases", "default", "load", "idle_unload"}) {
    if (key == std::string("model.") + other) return false;
  }
  return key.starts_with("model.") || key.starts_with("sampling.") || key.starts_with("reasoning.");
}

}  // namespace

ModelFacts read_facts(const fs::path& path, const gguf::File& file, const ModelSpec& model,
                      int context) {
  ModelFacts facts{.path = path,
                   .kind = model_kind(model),
                   .architecture = file.metadata().string("general.architecture").value_or(""),
                   .file_bytes = file.size_bytes(),
                   .modified = std::chrono::floor<std::chrono::seconds>(modified_at(path)).count(),
                   .context = context,
                   .width = model.width,
                   .digest = hex_digest_of(path.filename().string() + stamp_file(path)),
                   .trained_context = model.context,
                   .vocabulary = model.vocabulary};
  for (const TensorGroup& group : group_tensors(file)) {
    if (facts.quantization.empty()) facts.quantization = group.type;
    facts.parameters += group.parameters;
  }
  return facts;
}

std::string stamp_files(const Config& config) try {
  std::string stamp = stamp_file(find_model(config).value_or("")) + stamp_file(config.chat.file);
  stamp += stamp_file(find_projector(config).value_or(""));
  return is_hub_name(config.draft_model) ? stamp : stamp + stamp_file(config.draft_model);
} catch (const std::exception&) {
  return {};  // the download cache cannot be read, which planning reports as this model's fault
}

std::string make_fingerprint(const Config& config, const LoadedModel& model) {
  constexpr size_t kDigits = 12;
  std::string text =
      fmt::format("{}\n{}\n{}\n{}\n{}", version_line(), fs::path(config.model).filename().string(),
                  stamp_files(config), model.device,
                  cache_name(config.memory.key_type, config.memory.value_type));
  for (const auto& [key, choice] : config.choices) {
    if (may_change_replies(key)) text += fmt::format("\n{}={}", key, choice.text);
  }
  text += config.reply.grammar + (config.reply.schema ? json_text(*config.reply.schema) : "");
  return hex_digest_of(text).substr(0, kDigits);
}

}  // namespace ternd
