#include "server/config/llama_variables.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/process.h"
#include "server/config/other_flags.h"

namespace ternd {
namespace {

constexpr std::string_view kLlamaPrefix = "LLAMA_ARG_";

// Every other variable is named after a long flag, as LLAMA_ARG_CTX_SIZE is.
constexpr std::pair<std::string_view, std::string_view> kOddVariables[] = {
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_BATCH", "--batch-size"},
    {"LLAMA_ARG_CHECKPOINT_EVERY_NT", "--checkpoint-every-n-tokens"},
    {"LLAMA_ARG_DIO", "--direct-io"},
    {"LLAMA_ARG_ENDPOINT_METRICS", "--metrics"},
    {"LLAMA_ARG_ENDPOINT_PROPS", "--props"},
    {"LLAMA_ARG_ENDPOINT_SLOTS", "--slots"},
    {"LLAMA_ARG_NO_DIO", "--no-direct-io"},
    {"LLAMA_ARG_NO_ENDPOINT_SLOTS", "--no-slots"},
    {"LLAMA_ARG_N_PARALLEL", "--parallel"},
    {"LLAMA_ARG_ROPE_SCALING_TYPE", "--rope-scaling"},
    {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K", "--spec-draft-type-k"},
    {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V", "--spec-draft-type-v"},
    {"LLAMA_ARG_SPEC_DRAFT_HF_REPO", "--spec-draft-hf"},
    {"LLAMA_ARG_STATIC_PATH", "--path"},
    {"LLAMA_ARG_THINK", "--reasoning-format"},
    {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
    {"LLAMA_ARG_THINK_BUDGET_MESSAGE", "--reasoning-budget-message"},
    {"LLAMA_ARG_UBATCH", "--ubatch-size"},
    {"LLAMA_CHAT_TEMPLATE_KWARGS", "--chat-template-kwargs"},
    {"LLAMA_LOG_COLORS", "--log-colors"},
    {"LLAMA_LOG_FILE", "--log-file"},
    {"LLAMA_LOG_VERBOSITY", "--log-verbosity"},
    {"LLAMA_OFFLINE", "--offline"},
};

// Gives an empty name for a variable that is not llama-server's.
std::string flag_of_variable(std::string_view name) {
  for (const auto& [variable, flag] : kOddVariables) {
    if (variable == name) return std::string(flag);
  }
  if (!name.starts_with(kLlamaPrefix)) return {};
  std::string flag = "--" + lower_case(name.substr(kLlamaPrefix.size()));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

bool is_switched_on(const std::string& value) {
  return value == "enabled" || (value != "disabled" && parse_boolean(value));
}

class LlamaVariables {
 public:
  explicit LlamaVariables(std::vector<std::string>& notes) : notes_(notes) {}

  void read(const std::string& name, const std::string& flag, const std::string& value) {
    const Setting* setting = find_flag(flag);
    const std::optional<OtherFlag> other = find_other_flag(flag);
    if (value.empty() && (setting == nullptr || !guards_access(*setting))) return;
    if (setting == nullptr && !other) {
      return notes_.push_back(printable(name) + " is ignored: it stands for no flag");
    }
    if (!(other ? other->value_name : setting->value_name).empty()) return use(name, flag, value);
    // As for llama-server, LLAMA_ARG_NO_MMAP counts whatever its value is.
    const bool is_on = flag.starts_with("--no-") || is_switched_on(value);
    use(name, is_on ? flag : "--no-" + flag.substr(2), "true");
  }

  std::vector<Assignment> assignments;

 private:
  void use(const std::string& name, const std::string& flag, const std::string& value) {
    if (const Setting* setting = find_flag(flag)) add_use(assignments, *setting, value, name);
    if (const auto other = find_other_flag(flag)) notes_.push_back(other->use(value, name));
  }

  std::vector<std::string>& notes_;
};

}  // namespace

std::vector<Assignment> read_llama_variables(std::vector<std::string>& notes) {
  LlamaVariables variables(notes);
  for (const std::string& name : environment_names()) {
    const std::string flag = flag_of_variable(name);
    if (flag.empty()) continue;
    try {
      variables.read(name, flag, environment_variable(name).value_or(""));
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  }
  return std::move(variables.assignments);
}

bool guards_access(const Setting& setting) {
  return setting.key == "tenants" || setting.flags.starts_with("--api-key");
}

}  // namespace ternd
