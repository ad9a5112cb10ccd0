#include "server/config/llama_habits.h"

#include <fmt/core.h>

#include "engine/base/values.h"
#include "server/base/process.h"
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

std::string llama_variable(const Setting& setting) {
  if (setting.flags == "--api-key") return "LLAMA_API_KEY";
  if (setting.flags == "--api-key-file") return "LLAMA_ARG_API_KEY_FILE";
  if (setting.flags == "--ssl-cert-file") return "LLAMA_ARG_SSL_CERT_FILE";
  if (setting.flags == "--ssl-key-file") return "LLAMA_ARG_SSL_KEY_FILE";
  return {};
}

void note_llama_variables(Config& config) {
  constexpr std::string_view kPrefix = "LLAMA_ARG_";
  for (const std::string& name : environment_names()) {
    if (!name.starts_with(kPrefix)) continue;
    const Setting* setting = setting_for_llama_name(name.substr(kPrefix.size()));
    if (setting != nullptr && llama_variable(*setting) == name) continue;
    config.notes.push_back(
        fmt::format("{} is ignored{}", printable(name),
                    setting != nullptr ? "; the variable is " + setting->variable() : ""));
  }
}

}  // namespace ternd
