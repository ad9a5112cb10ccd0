#include <algorithm>
#include <climits>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"
#include "server/config/tensor_patterns.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

void ignore_batch_size(Config& config, Text text) {
  parse_int(text, 1, kMaxTokens);
  config.notes.emplace_back("-b and -ub are ignored: steps are sized by the time that they take");
}

void ignore_reasoning_format(Config& config, Text text) {
  if (text != "auto" && text != "deepseek") {
    fail(
        "reasoning always comes apart from the answer, as with 'deepseek', so '{}' cannot be "
        "served; --reasoning off stops the model from thinking",
        printable(text));
  }
  config.notes.emplace_back("--reasoning-format is ignored: reasoning is in reasoning_content");
}

void ignore_checkpoints(Config& config, Text text) {
  parse_int(text, 0, INT_MAX);
  config.notes.emplace_back("--ctx-checkpoints is ignored: snapshots share --cache-memory");
}

void ignore_memory_lock(Config& config, Text) {
  config.notes.emplace_back("--mlock is ignored: systemd's MemorySwapMax=0 keeps ternd in RAM");
}

void ignore_no_mmap(Config& config, Text) {
  config.notes.emplace_back("--no-mmap is ignored: weights are always copied out of the file");
}

void set_flash_attention(Config& config, Text text) {
  if (lower_case(text) == "auto" || parse_boolean(text)) return;
  config.notes.emplace_back("-fa off is ignored: flash attention is always on");
}

void always_on(Config&, Text text) {
  if (!parse_boolean(text)) fail("this is always on");
}

void set_cpu_experts(Config& config, Text text) {
  if (parse_boolean(text)) assign(config, "engine.cpu_expert_layers", std::to_string(kAllLayers));
}

void set_tensor_overrides(Config& config, Text text) {
  const int layers = cpu_expert_layers(parse_items(text)).value_or(kAllLayers);
  assign(config, "engine.cpu_expert_layers", std::to_string(layers));
}

// The list has a margin for each GPU, and a model runs on one.
void set_fit_target(Config& config, Text text) {
  const int mebibytes = parse_int(text.substr(0, text.find_first_of(",/")), 0, kMaxTokens);
  assign(config, "engine.reserve_memory", fmt::format("{}MiB", mebibytes));
}

void set_transfer_timeouts(Config& config, Text text) {
  const std::string seconds = fmt::format("{}", std::min(parse_real(text, 1, 1e12), kMaxSeconds));
  assign(config, "limits.body_timeout", seconds);
  assign(config, "limits.write_timeout", seconds);
}

void set_verbosity(Config& config, Text text) {
  constexpr const char* kLevels[] = {"error", "error", "warning", "info", "debug"};
  assign(config, "log.level", kLevels[std::min(parse_int(text, 0, INT_MAX), 4)]);
}

void set_log_level_if(Config& config, Text text, const char* level) {
  if (parse_boolean(text)) assign(config, "log.level", level);
}

using namespace sections;

// These rows have no help, since the manual's table of llama-server's flags lists them.
constexpr Setting kLlamaSettings[] = {
    {kEngine, "", "-cmoe,--cpu-moe", "", "", set_cpu_experts},
    {kEngine, "", "-ot,--override-tensor", "PATTERN=CPU", "", set_tensor_overrides,
     ValueKind::kList},
    {kEngine, "", "-fitt,--fit-target", "MIB", "", set_fit_target},
    {kEngine, "", "-hfd,-hfrd,--spec-draft-hf,--hf-repo-draft", "NAME", "",
     [](Config& c, Text v) { assign(c, "speculation.draft_model", to_string(parse_hub_name(v))); }},
    {kEngine, "", "--draft-max,--draft-n,--draft", "N", "",
     [](Config& c, Text v) { assign(c, "speculation.max_tokens", v); }},
    {kEngine, "", "--draft-min,--draft-n-min", "N", "",
     [](Config& c, Text v) { assign(c, "speculation.min_tokens", v); }},
    {kServer, "", "-to,--timeout", "SECONDS", "", set_transfer_timeouts},
    {kServer, "", "-lv,--verbosity,--log-verbosity", "N", "", set_verbosity},
    {kServer, "", "-v,--verbose,--log-verbose", "", "",
     [](Config& c, Text v) { set_log_level_if(c, v, "debug"); }},
    {kServer, "", "--log-disable", "", "",
     [](Config& c, Text v) { set_log_level_if(c, v, "error"); }},

    // Commands other than `serve` take these too, so they are not in other_flags.cpp.
    {kChat, "", "--jinja", "", "", always_on},
    {kChat, "", "--reasoning-format", "auto", "", ignore_reasoning_format},
    {kEngine, "", "-b,--batch-size", "N", "", ignore_batch_size},
    {kEngine, "", "-ub,--ubatch-size", "N", "", ignore_batch_size},
    {kEngine, "", "-ctxcp,--ctx-checkpoints,--swa-checkpoints", "N", "", ignore_checkpoints},
    {kEngine, "", "--mlock", "", "", ignore_memory_lock},
    {kEngine, "", "--no-mmap", "", "", ignore_no_mmap},
    {kEngine, "", "-fa,--flash-attn", "[on]", "", set_flash_attention},
    {kServer, "", "--metrics", "", "", always_on},
};

}  // namespace

std::span<const Setting> llama_settings() { return kLlamaSettings; }

}  // namespace ternd
