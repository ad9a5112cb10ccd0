#include "server/config/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <climits>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/api_keys.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"
#include "server/config/sites.h"
#include "server/config/speculation.h"
#include "server/config/tenants.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxSlots = 256;
constexpr int64_t kMaxCount = 1'000'000'000'000;

double parse_seconds(Text text, double min) { return parse_real(text, min, kMaxSeconds); }

std::chrono::milliseconds parse_timeout(Text text) {
  return std::chrono::milliseconds(std::llround(parse_seconds(text, 0.001) * 1000));
}

size_t parse_size_within(Text text, int64_t min, int64_t max) {
  const int64_t bytes = parse_size(text);
  if (bytes >= min && bytes <= max) return bytes;
  fail("expected a size from {} to {}, not '{}'", format_size(min), format_size(max),
       printable(text));
}

// Gives nothing where the choice is left to us, which llama-server spells -1 or 0.
std::optional<int> parse_count_or_auto(Text text, int max) {
  if (text == "0" || text == "-1" || lower_case(text) == "auto") return std::nullopt;
  return parse_int(text, 1, max);
}

// An IPv6 address is often written as in a URL.
std::string parse_host(Text text) {
  if (text.ends_with(".sock")) fail("ternd does not listen on UNIX sockets; give an address");
  const bool has_brackets = text.starts_with('[') && text.ends_with(']');
  return parse_name(has_brackets ? text.substr(1, text.size() - 2) : text);
}

std::string parse_model(Text text) {
  if (is_hub_name(text)) parse_hub_name(text);
  return parse_name(text);
}

CacheType parse_cache_type(Config& config, Text text) {
  const std::string name = lower_case(text);
  if (const auto type = find_cache_type(name)) return *type;
  if (name != "q4_0") {
    fail("expected f16, q8_0, turbo4, turbo3 or turbo2, not '{}'", printable(text));
  }
  config.notes.emplace_back("a q4_0 cache is served as turbo4");
  return CacheType::kTurbo4;
}

// llama-server also spells `auto` -1, and `all` -2.
std::optional<int> parse_gpu_layers(Text text) {
  if (text == "-1" || lower_case(text) == "auto") return std::nullopt;
  if (text == "-2" || lower_case(text) == "all") return kAllLayers;
  return parse_int(text, 0, kAllLayers);
}

RamTierSize parse_ram_tier(Text text) {
  const int64_t mebibytes = parse_int(text, -1, kMaxTokens);
  if (mebibytes < 0) return {.bytes = INT64_MAX};
  return {.bytes = mebibytes << 20, .may_shrink = false};
}

void set_chat_template(Config& config, Text text) {
  if (text.find_first_of("{./") != std::string::npos) {
    fail("expected a template's name; one of your own goes to --chat-template-file");
  }
  parse_word(text, {"chatml", "llama2", "llama3", "mistral", "gemma"});
  config.chat.name = lower_case(text);
}

// A file may give a list in place of text with commas.
std::string with_commas(Text text) {
  if (!text.starts_with('[')) return text;
  std::string joined;
  for (const std::string& item : parse_items(text)) joined += (joined.empty() ? "" : ",") + item;
  return joined;
}

// llama-server also takes slashes between them.
std::vector<double> parse_shares(Text text) {
  std::string list = with_commas(text);
  std::ranges::replace(list, '/', ',');
  std::vector<double> shares;
  for (const std::string_view item : split_list(list, ','))
    shares.push_back(parse_real(item, 0, 1e9));
  if (shares.empty() || std::ssize(shares) <= std::ranges::count(list, ',')) {
    fail("expected a number for each GPU, such as 3,1, not '{}'", printable(text));
  }
  return shares;
}

void set_split_mode(Config& config, Text text) {
  const std::string mode = lower_case(text);
  if (mode != "layer" && mode != "none") {
    fail("ternd gives each GPU whole layers, so the modes are 'layer' and 'none', not '{}'",
         printable(text));
  }
  config.device.is_one_card = mode == "none";
}

// llama-server spells "no limit" -1, and "until the context is full" -2.
std::optional<int> parse_reply_limit(Text text) {
  if (text == "-1" || text == "-2") return std::nullopt;
  return parse_int(text, 1, INT_MAX);
}

// Gives "", or a path with a slash before it and none after.
std::string parse_api_prefix(Text text) {
  std::string prefix;
  for (const std::string_view part : split_list(text, '/')) {
    const auto fits = [](unsigned char c) {
      return std::isalnum(c) || std::string_view("-._~").find(c) != std::string_view::npos;
    };
    if (part == "." || part == ".." || !std::ranges::all_of(part, fits)) {
      fail("expected a path such as /llm, of letters, digits and -._~, not '{}'", printable(text));
    }
    prefix += fmt::format("/{}", part);
  }
  return prefix;
}

void set_reasoning_mode(Config& config, Text text) {
  config.chat.reasoning.thinks.reset();
  if (lower_case(text) != "auto") config.chat.reasoning.thinks = parse_boolean(text);
}

void set_reasoning_budget(Config& config, Text text) {
  const int tokens = parse_int(text, -1, kMaxTokens);
  config.chat.reasoning.budget = tokens < 0 ? std::nullopt : std::optional(tokens);
}

void set_reasoning_effort(Config& config, Text text) {
  config.chat.reasoning.effort = find_effort(lower_case(text));
  if (config.chat.reasoning.effort || lower_case(text) == "default") return;
  fail("expected one of {}, not '{}'", fmt::join(kEffortNames, ", "), printable(text));
}

// `text` is names between commas, or in a JSON array.
void set_metric_aliases(Config& config, Text text) {
  std::string list = text;
  std::erase_if(list, [](char c) { return c == '[' || c == ']' || c == '"'; });
  MetricAliases& aliases = config.metric_aliases = {};
  for (const std::string_view name : split_list(list, ',')) {
    const bool is_vllm = parse_word(std::string(name), {"vllm", "llamacpp"}) == 0;
    (is_vllm ? aliases.vllm : aliases.llamacpp) = true;
  }
}

using namespace sections;

constexpr Setting kSettings[] = {
    {kModel, "model.path", "-m,--model", "FILE", "A GGUF file, or hf:OWNER/REPO[:QUANT]",
     [](Config& c, Text v) { c.model = parse_model(v); }, ValueKind::kPath},
    {kModel, "", "-hf,-hfr,--hf-repo", "NAME", "A model on huggingface.co, as OWNER/REPO[:QUANT]",
     [](Config& c, Text v) { assign(c, "model.path", to_string(parse_hub_name(v))); }},
    {kModel, "", "-hff,--hf-file", "FILE", "The file of that repository, in place of QUANT",
     [](Config& c, Text v) { c.hub_file = parse_name(v); }},
    {kModel, "model.context", "-c,--ctx-size", "N",
     "Tokens in the longest request (default and 0: the model's own)",
     [](Config& c, Text v) { c.memory.context = parse_count_or_auto(v, kMaxTokens); }},
    {kDownload, "model.cache_dir", "--cache-dir", "DIR",
     "Where downloads and the disk tier go (default: ~/.cache/ternd)",
     [](Config& c, Text v) { c.cache_dir = parse_name(v); }, ValueKind::kPath},
    {kDownload, "model.offline", "--offline", "", "Download nothing: use the cache alone",
     [](Config& c, Text v) { c.hub_access.is_offline = parse_boolean(v); }},
    {kDownload, "", "-hft,--hf-token", "TOKEN", "For private and gated models (default: HF_TOKEN)",
     [](Config& c, Text v) { c.hub_access.token = v; }},

    {kChat, "model.chat_template", "--chat-template", "NAME",
     "A built-in template in place of the model's: chatml, llama2, llama3, mistral or gemma",
     set_chat_template},
    {kChat, "model.chat_template_file", "--chat-template-file", "FILE",
     "A Jinja template to use in place of the model's",
     [](Config& c, Text v) { c.chat.file = parse_name(v); }, ValueKind::kPath},
    {kChat, "model.chat_template_kwargs", "--chat-template-kwargs", "JSON",
     "Further variables for the template",
     [](Config& c, Text v) { c.chat.kwargs = parse_json_object(v); },
     ValueKind::kStructured},
    {kChat, "reasoning.mode", "-rea,--reasoning", "MODE",
     "Whether to think: on, off or auto (the default: as the template has it)", set_reasoning_mode},
    {kChat, "reasoning.budget", "--reasoning-budget", "N",
     "Tokens of reasoning in a reply (default and -1: no limit)", set_reasoning_budget},
    {kChat, "reasoning.effort", "--reasoning-effort", "LEVEL",
     "none, minimal, low, medium, high, xhigh or max (default: the template's)",
     set_reasoning_effort},

    {kServer, "model.name", "-a,--alias", "NAME", "The model's name in replies, and other names after commas",
     [](Config& c, Text v) { c.model_name = parse_name(v); }},
    {kServer, "models", "", "LIST", "", [](Config&, Text) {}, ValueKind::kModelList},
    {kServer, "models_dir", "--models-dir", "DIR", "Offer each GGUF file in this folder, on demand",
     [](Config& c, Text v) { c.models_dir = parse_name(v); }, ValueKind::kPath},
    {kServer, "server.host", "--host", "HOST", "The address to listen on (default: 127.0.0.1)",
     [](Config& c, Text v) { c.server.host = parse_host(v); }},
    {kServer, "server.open", "--open", "", "With no tenants, other machines need no key either",
     [](Config& c, Text v) { c.server.is_open = parse_boolean(v); }},
    {kServer, "server.allowed_hosts", "--allowed-hosts", "LIST",
     "Further names under which the server answers requests that have no key, or *",
     [](Config& c, Text v) { c.server.allowed_hosts = parse_allowed_hosts(v); },
     ValueKind::kStructured},
    {kServer, "server.port", "--port", "N", "The port (default: 8080; 0 takes a free one)",
     [](Config& c, Text v) { c.server.port = parse_int(v, 0, 65535); }},
    {kServer, "server.api_prefix", "--api-prefix", "PATH", "Serve every route under this path",
     [](Config& c, Text v) { c.server.api_prefix = parse_api_prefix(v); }},
    {kServer, "server.page", "--webui,--ui", "", "Serve the page at / (the default)",
     [](Config& c, Text v) { c.server.has_page = parse_boolean(v); }},
    {kServer, "", "--no-webui,--no-ui", "", "Do not serve it",
     [](Config& c, Text v) { switch_off(c, "server.page", v); }},
    {kServer, "server.slots_route", "--slots", "", "Serve /slots (the default)",
     [](Config& c, Text v) { c.server.has_slots_route = parse_boolean(v); }},
    {kServer, "", "--no-slots", "", "Do not serve it",
     [](Config& c, Text v) { switch_off(c, "server.slots_route", v); }},
    {kServer, "server.cors_origins", "--cors-origins", "LIST",
     "Origins whose web pages may call the API, or * (default: none)",
     [](Config& c, Text v) { c.server.cors_origins = parse_cors_origins(v); },
     ValueKind::kStructured},
    {kServer, "server.ssl_cert_file", "--ssl-cert-file", "FILE",
     "Serve HTTPS, with this PEM certificate and its chain",
     [](Config& c, Text v) { c.server.tls.certificate = parse_name(v); }, ValueKind::kPath},
    {kServer, "server.ssl_key_file", "--ssl-key-file", "FILE", "The certificate's private key",
     [](Config& c, Text v) { c.server.tls.key = parse_name(v); }, ValueKind::kPath},
    {kServer, "server.drain_timeout", "--drain-timeout", "SECONDS",
     "How long requests may run after SIGTERM (default: 60)",
     [](Config& c, Text v) { c.server.drain_seconds = parse_seconds(v, 0); }},
    {kServer, "server.stuck_timeout", "", "SECONDS", "",
     [](Config& c, Text v) { c.server.stuck_seconds = parse_seconds(v, 1); }},
    {kServer, "metrics.port", "--metrics-port", "N", "A second port, for /metrics without a key",
     [](Config& c, Text v) { c.server.metrics_port = parse_int(v, 0, 65535); }},
    {kServer, "metrics.also_as", "", "LIST", "", set_metric_aliases, ValueKind::kStructured},
    {kServer, "", "--api-key", "KEY", "Keys, between commas, for an admin tenant named default",
     add_api_keys, ValueKind::kCumulative},
    {kServer, "", "--api-key-file", "FILE", "The same, one on each line", add_api_key_file,
     ValueKind::kCumulative},
    {kServer, "tenants", "", "LIST", "", set_tenants, ValueKind::kTextTree},
    {kState, "server.state_dir", "--state-dir", "DIR",
     "Where the usage ledger is (default: ~/.local/state/ternd)",
     [](Config& c, Text v) { c.state_dir = parse_name(v); }, ValueKind::kPath},

    {kServer, "limits.max_tokens", "-n,--n-predict,--predict", "N",
     "The most tokens in a reply, whatever a request asks for (default and -1: no limit)",
     [](Config& c, Text v) { c.server.limits.max_tokens = parse_reply_limit(v); }},
    {kServer, "limits.header_size", "", "SIZE", "",
     [](Config& c, Text v) {
       c.server.http_limits.header_bytes = parse_size_within(v, 1 << 10, 1 << 20);
     }},
    {kServer, "limits.body_size", "", "SIZE", "",
     [](Config& c, Text v) {
       c.server.http_limits.body_bytes = parse_size_within(v, 1 << 10, 1 << 30);
     }},
    {kServer, "limits.header_timeout", "", "SECONDS", "",
     [](Config& c, Text v) { c.server.http_limits.header_timeout = parse_timeout(v); }},
    {kServer, "limits.body_timeout", "", "SECONDS", "",
     [](Config& c, Text v) { c.server.http_limits.body_timeout = parse_timeout(v); }},
    {kServer, "limits.write_timeout", "", "SECONDS", "",
     [](Config& c, Text v) { c.server.http_limits.write_timeout = parse_timeout(v); }},
    {kServer, "limits.connections", "", "N", "",
     [](Config& c, Text v) { c.server.http_limits.connections = parse_int(v, 1, 1 << 20); }},
    {kServer, "limits.queue_length", "", "N", "",
     [](Config& c, Text v) { c.server.limits.queue_length = parse_integer(v, 0, kMaxCount); }},
    {kServer, "limits.queue_memory", "", "SIZE", "",
     [](Config& c, Text v) {
       c.server.limits.queue_bytes = parse_size_within(v, 1 << 20, int64_t{1} << 40);
     }},
    {kServer, "limits.stored_memory", "", "SIZE", "",
     [](Config& c, Text v) {
       c.server.limits.stored_bytes = parse_size_within(v, 0, int64_t{1} << 40);
     }},
    {kServer, "limits.stored_seconds", "", "SECONDS", "",
     [](Config& c, Text v) { c.server.limits.stored_seconds = parse_real(v, 0.001, 365 * kMaxSeconds); }},
    {kServer, "limits.json_values", "", "N", "",
     [](Config& c, Text v) { c.server.limits.json_values = parse_integer(v, 1, kMaxCount); }},
    {kServer, "limits.json_depth", "", "N", "",
     [](Config& c, Text v) { c.server.limits.json_depth = parse_int(v, 1, kMaxJsonDepth); }},
    {kServer, "limits.template_steps", "", "N", "",
     [](Config& c, Text v) { c.server.limits.rendering.steps = parse_integer(v, 1, kMaxCount); }},
    {kServer, "limits.schema_size", "", "SIZE", "",
     [](Config& c, Text v) {
       c.server.limits.schema_bytes = parse_size_within(v, 1 << 10, 1 << 30);
     }},
    {kServer, "limits.reply_logprobs", "", "N", "",
     [](Config& c, Text v) { c.server.limits.reply_logprobs = parse_integer(v, 1, kMaxCount); }},

    {kEngine, "engine.device", "-dev,--device", "NAME",
     "auto (the default), cpu, cuda, vulkan, sycl, cuda:N and the like, or a list: cuda:0,cuda:1",
     [](Config& c, Text v) { c.device.named = parse_device(with_commas(v)).named; },
     ValueKind::kTextTree},
    {kEngine, "engine.tensor_split", "-ts,--tensor-split", "LIST",
     "Each GPU's share of the layers, such as 3,1 (default: by free memory)",
     [](Config& c, Text v) { c.device.shares = parse_shares(v); }, ValueKind::kTextTree},
    {kEngine, "engine.main_gpu", "-mg,--main-gpu", "N",
     "Which of the GPUs, from 0, has the output head, the draft and the projector",
     [](Config& c, Text v) { c.device.main = parse_int(v, 0, 1023); }},
    {kEngine, "engine.split_mode", "-sm,--split-mode", "MODE",
     "layer (the default), or none to use the main GPU alone", set_split_mode},
    {kEngine, "engine.tune", "--tune", "",
     "Time the GPU's launch shapes at the first start on a card (the default)",
     [](Config& c, Text v) { c.tune = parse_boolean(v); }},
    {kEngine, "", "--no-tune", "", "Do not time them", [](Config& c, Text v) { switch_off(c, "engine.tune", v); }},
    {kEngine, "engine.threads", "-t,--threads", "N", "Threads (default: the physical cores)",
     [](Config& c, Text v) { c.threads = parse_count_or_auto(v, kMaxThreads).value_or(0); }},
    {kEngine, "engine.slots", "-np,--parallel", "N", "Sequences in one step (default: 8)",
     [](Config& c, Text v) {
       c.engine.slots = parse_count_or_auto(v, kMaxSlots).value_or(EngineOptions{}.slots);
     }},
    {kEngine, "engine.reserve_memory", "--reserve-memory", "SIZE",
     "Memory to leave free when the cache is sized",
     [](Config& c, Text v) { c.memory.reserve_bytes = parse_size(v); }},
    {kEngine, "cache.type", "--kv-cache-type", "TYPE",
     "f16 (the default), q8_0, turbo4, turbo3 or turbo2",
     [](Config& c, Text v) { c.memory.key_type = c.memory.value_type = parse_cache_type(c, v); }},
    {kEngine, "cache.key_type", "-ctk,--cache-type-k", "TYPE", "The type of keys alone",
     [](Config& c, Text v) { c.memory.key_type = parse_cache_type(c, v); }},
    {kEngine, "cache.value_type", "-ctv,--cache-type-v", "TYPE", "The type of values alone",
     [](Config& c, Text v) { c.memory.value_type = parse_cache_type(c, v); }},
    {kEngine, "cache.memory", "--cache-memory", "SIZE",
     "The cache's budget, such as 8GiB (default: from free memory)",
     [](Config& c, Text v) { c.memory.cache_bytes = parse_size(v); }},
    {kEngine, "cache.tokens", "--kv-cache-tokens", "N", "Caps the tokens that all slots share",
     [](Config& c, Text v) { c.memory.cache_tokens = parse_int(v, 1, kMaxTokens); }},
    {kEngine, "cache.host_memory", "-cram,--cache-ram", "MIB",
     "With a GPU, RAM for idle and paused sequences (default: 8192, or what fits)",
     [](Config& c, Text v) { c.memory.ram_tier = parse_ram_tier(v); }},
    {kEngine, "engine.gpu_layers", "-ngl,--gpu-layers,--n-gpu-layers", "N",
     "Layers on the GPU, counting the output head: a number, all or auto (the default)",
     [](Config& c, Text v) { c.memory.gpu_layers = parse_gpu_layers(v); }},
    {kEngine, "engine.cpu_expert_layers", "-ncmoe,--n-cpu-moe", "N",
     "With a GPU, the CPU computes the experts of the first N layers",
     [](Config& c, Text v) { c.memory.cpu_expert_layers = parse_int(v, 0, kAllLayers); }},
    {kEngine, "engine.expert_cache", "--expert-cache", "SIZE",
     "Keeps the experts in RAM, and so much of the most used on each GPU, which computes them all",
     [](Config& c, Text v) { c.memory.expert_cache_bytes = parse_size(v); }},
    {kEngine, "speculation.draft_model", "-md,--model-draft,--spec-draft-model", "FILE",
     "A smaller model, MTP head or DFlash file that guesses tokens: a path or an hf: name",
     [](Config& c, Text v) { c.draft_model = parse_model(v); }, ValueKind::kPath},
    {kEngine, "speculation.type", "--spec-type", "TYPE",
     "What guesses tokens: auto (the default), none, draft, mtp, dflash or ngram", set_speculation_type},
    {kEngine, "speculation.min_tokens", "--spec-draft-n-min", "N",
     "The shortest draft (default: 0)",
     [](Config& c, Text v) { c.engine.speculation.min_tokens = parse_int(v, 0, kMaxDraftTokens); }},
    {kEngine, "speculation.max_tokens", "--spec-draft-n-max", "N",
     "The longest draft (default and at most: 31)",
     [](Config& c, Text v) {
       c.engine.speculation.max_tokens = std::min(parse_int(v, 0, kMaxTokens), kMaxDraftTokens);
     }},
    {kEngine, "speculation.history", "--spec-history", "SIZE",
     "The memory for recent replies that lookup draws on; 0 for none (default: 16MiB)",
     [](Config& c, Text v) { c.engine.speculation.history_bytes = parse_size(v); }},

    {kLog, "log.level", "--log-level", "LEVEL", "debug, info (the default), warning or error",
     [](Config& c, Text v) {
       c.log_level = static_cast<LogLevel>(parse_word(v, {"debug", "info", "warning", "error"}));
     }},
    {kLog, "log.format", "--log-format", "FORMAT", "text (the default) or json",
     [](Config& c, Text v) {
       c.log_format = static_cast<LogFormat>(parse_word(v, {"text", "json"}));
     }},
};

}  // namespace

std::string Setting::long_flag() const {
  const std::string_view from_long = flags.substr(std::min(flags.find("--"), flags.size()));
  return std::string(from_long.substr(0, from_long.find(',')));
}

std::string Setting::variable() const {
  return key.empty() ? variable_name(long_flag()) : variable_name(key);
}

std::span<const Setting> settings() {
  static const std::vector<Setting> all = [] {
    std::vector<Setting> rows(std::begin(kSettings), std::end(kSettings));
    for (const auto more : {cluster_settings(), disk_settings(), metadata_settings(),
                            picture_settings(), sampling_settings(), llama_settings()}) {
      rows.insert(rows.end(), more.begin(), more.end());
    }
    return rows;
  }();
  return all;
}

const Setting* find_setting(std::string_view key) {
  const auto found = std::ranges::find(settings(), key, &Setting::key);
  return found == settings().end() || key.empty() ? nullptr : &*found;
}

const Setting* find_flag(std::string_view flag) {
  for (const Setting& setting : settings()) {
    if (std::ranges::count(split_list(setting.flags, ','), flag) > 0) return &setting;
  }
  return nullptr;
}

std::string variable_name(std::string_view key_or_flag) {
  if (key_or_flag.starts_with("--")) key_or_flag.remove_prefix(2);
  std::string name = "TERND_";
  for (const unsigned char c : key_or_flag) {
    name += std::isalnum(c) ? static_cast<char>(std::toupper(c)) : '_';
  }
  return name;
}

}  // namespace ternd
