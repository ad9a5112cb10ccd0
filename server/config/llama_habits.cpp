#include "server/config/llama_habits.h"

#include <unistd.h>

#include <limits>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/settings.h"

namespace ternd {
namespace {

// llama-server names most variables after a flag, as in LLAMA_ARG_CTX_SIZE and
// LLAMA_ARG_N_PARALLEL.
const Setting* setting_for_llama_name(std::string_view name) {
  if (name == "HF_REPO") name = "MODEL";
  for (const Setting& setting : settings()) {
    for (const std::string_view flag : split_list(setting.flags, ',')) {
      if (variable_name(flag) == variable_name(name)) return &setting;
    }
  }
  return name.starts_with("N_") ? setting_for_llama_name(name.substr(2)) : nullptr;
}

}  // namespace

void ignore_reasoning_format(Config& config, const std::string& text) {
  if (text != "auto" && text != "deepseek") {
    fail(
        "reasoning always comes apart from the answer, as with 'deepseek', so '{}' cannot be "
        "served; --reasoning off stops the model from thinking",
        printable(text));
  }
  config.notes.emplace_back("--reasoning-format is ignored: reasoning is in reasoning_content");
}

void ignore_projector(Config& config, const std::string&) {
  config.notes.emplace_back("--mmproj and --no-mmproj are ignored: ternd reads text only");
}

void ignore_checkpoints(Config& config, const std::string& text) {
  parse_int(text, 0, std::numeric_limits<int>::max());
  config.notes.emplace_back("--ctx-checkpoints is ignored: snapshots share --cache-memory");
}

void ignore_memory_lock(Config& config, const std::string&) {
  config.notes.emplace_back("--mlock is ignored: systemd's MemorySwapMax=0 keeps ternd in RAM");
}

void ignore_no_mmap(Config& config, const std::string&) {
  config.notes.emplace_back("--no-mmap is ignored: weights are always copied out of the file");
}

std::string llama_variable(const Setting& setting) {
  if (setting.flags == "--api-key") return "LLAMA_API_KEY";
  if (setting.flags == "--api-key-file") return "LLAMA_ARG_API_KEY_FILE";
  if (setting.flags == "--ssl-cert-file") return "LLAMA_ARG_SSL_CERT_FILE";
  if (setting.flags == "--ssl-key-file") return "LLAMA_ARG_SSL_KEY_FILE";
  return {};
}

void note_llama_variables(Config& config) {
  constexpr std::string_view kPrefix = "LLAMA_ARG_";
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    std::string_view name = assignment.substr(0, assignment.find('='));
    if (!name.starts_with(kPrefix)) continue;
    const Setting* setting = setting_for_llama_name(name.substr(kPrefix.size()));
    if (setting != nullptr && llama_variable(*setting) == name) continue;
    config.notes.push_back(
        fmt::format("{} is ignored{}", printable(name),
                    setting != nullptr ? "; the variable is " + setting->variable() : ""));
  }
}

}  // namespace ternd
