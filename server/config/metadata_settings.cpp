#include <algorithm>
#include <limits>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"

namespace ternd {
namespace {

constexpr double kLargestFloat = std::numeric_limits<float>::max();

// A file holds a real number in single precision, so the override does too.
gguf::Value parse_typed_value(const std::string& type, std::string_view text) {
  switch (parse_word(type, {"int", "float", "bool", "str"})) {
    case 0: return parse_integer(text, INT64_MIN, INT64_MAX);
    case 1: return static_cast<float>(parse_real(text, -kLargestFloat, kLargestFloat));
    case 2: return parse_boolean(text);
    default: return std::string(text);
  }
}

// Gives the length of the first override. A string's value ends only where another one begins.
size_t override_length(std::string_view text, bool is_string) {
  size_t comma = text.find(',');
  for (; is_string && comma != std::string_view::npos; comma = text.find(',', comma + 1)) {
    const std::string_view next = text.substr(comma + 1);
    const std::string_view type = next.substr(std::min(next.find_first_of(",="), next.size()));
    if (type.starts_with("=int:") || type.starts_with("=float:") || type.starts_with("=bool:") ||
        type.starts_with("=str:")) {
      break;
    }
  }
  return std::min(comma, text.size());
}

void add_key_overrides(std::string_view text, gguf::Metadata& keys) {
  while (!text.empty()) {
    const size_t equals = text.find('=');
    const size_t colon = text.find(':', equals);
    if (equals == 0 || colon == std::string_view::npos) {
      fail("expected KEY=TYPE:VALUE, as in tokenizer.ggml.add_bos_token=bool:false, not '{}'",
           printable(text));
    }
    const std::string key(trim(text.substr(0, equals)));
    if (key == "general.alignment" || key.starts_with("split.")) {
      fail("{} says where the file's tensors lie, and cannot be overridden", printable(key));
    }
    const std::string type = lower_case(text.substr(equals + 1, colon - equals - 1));
    text.remove_prefix(colon + 1);
    const size_t length = override_length(text, type == "str");
    keys.set(key, parse_typed_value(type, text.substr(0, length)));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

void set_key_overrides(Config& config, Text text) {
  config.overrides.keys = {};
  for (const std::string& item : parse_items(text)) add_key_overrides(item, config.overrides.keys);
}

// With no value, the file's own holds.
void override_key(Config& config, const std::string& key, std::optional<gguf::Value> value) {
  gguf::Metadata keys;
  for (const auto& [other, its_value] : config.overrides.architecture_keys.entries()) {
    if (other != key) keys.set(other, its_value);
  }
  if (value) keys.set(key, std::move(*value));
  config.overrides.architecture_keys = std::move(keys);
}

// llama-server's 0 and -1 leave the value to the file.
void override_real(Config& config, const std::string& key, Text text) {
  const auto value = static_cast<float>(parse_real(text, -1, kLargestFloat));
  override_key(config, key, value > 0 ? std::optional<gguf::Value>(value) : std::nullopt);
}

void set_rope_scaling(Config& config, Text text) {
  parse_word(text, {"none", "linear", "yarn"});
  override_key(config, "rope.scaling.type", lower_case(text));
}

void set_rope_frequency_scale(Config& config, Text text) {
  const double scale = parse_real(text, 0, kLargestFloat);
  assign(config, "model.rope_scale", fmt::format("{}", scale > 0 ? 1 / scale : 0.0));
}

void set_original_context(Config& config, Text text) {
  const int32_t tokens = parse_int(text, 0, kMaxTokens);
  override_key(config, "rope.scaling.original_context_length",
               tokens > 0 ? std::optional<gguf::Value>(tokens) : std::nullopt);
}

void set_pooling(Config& config, Text text) {
  const size_t type = parse_word(text, {"none", "mean", "cls", "last", "rank"});  // as in GGUF
  if (type == 0) fail("an input gives one vector, so choose mean, cls, last or rank");
  override_key(config, "pooling_type", static_cast<uint32_t>(type));
}

using namespace sections;

constexpr Setting kMetadataSettings[] = {
    {kModel, "model.override_kv", "--override-kv", "KEY=TYPE:VALUE",
     "Overrides a key of the file, as an int, float, bool or str; may be repeated",
     set_key_overrides, ValueKind::kList},
    {kModel, "model.rope_scaling", "--rope-scaling", "TYPE",
     "How positions are stretched: none, linear or yarn (default: the model's)", set_rope_scaling},
    {kModel, "model.rope_scale", "--rope-scale", "X", "How many times they are stretched",
     [](Config& c, Text v) { override_real(c, "rope.scaling.factor", v); }},
    {kModel, "", "--rope-freq-scale", "X", "The same as --rope-scale 1/X",
     set_rope_frequency_scale},
    {kModel, "model.rope_freq_base", "--rope-freq-base", "X", "RoPE's base (default: the model's)",
     [](Config& c, Text v) { override_real(c, "rope.freq_base", v); }},
    {kModel, "model.yarn_orig_ctx", "--yarn-orig-ctx", "N",
     "The context that YaRN stretches (default: the model's)", set_original_context},
    {kModel, "model.yarn_beta_fast", "--yarn-beta-fast", "X",
     "Turns in that context above which YaRN stretches nothing (default: the model's, or 32)",
     [](Config& c, Text v) { override_real(c, "rope.scaling.yarn_beta_fast", v); }},
    {kModel, "model.yarn_beta_slow", "--yarn-beta-slow", "X",
     "Turns below which it stretches in full (default: the model's, or 1)",
     [](Config& c, Text v) { override_real(c, "rope.scaling.yarn_beta_slow", v); }},
    {kModel, "model.pooling", "--pooling", "TYPE",
     "How an input's rows become one vector: mean, cls, last or rank (default: the model's)",
     set_pooling},
};

}  // namespace

std::span<const Setting> metadata_settings() { return kMetadataSettings; }

}  // namespace ternd
