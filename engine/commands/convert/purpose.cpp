#include "engine/commands/convert/purpose.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "engine/base/error.h"
#include "engine/base/mapped_file.h"
#include "engine/base/quote.h"
#include "engine/base/values.h"

namespace ternd::convert {
namespace {

namespace fs = std::filesystem;

// sentence-transformers has a flag for each mode, and from version 5.4 on, one name instead.
Pooling read_pooling_module(const fs::path& path) {
  constexpr std::string_view kFlag = "pooling_mode_";
  const Json settings = Json::read(path);
  std::vector<std::string_view> modes;
  for (const auto& [key, value] : settings.members()) {
    if (key.starts_with(kFlag) && value.boolean_or(false))
      modes.push_back(key.substr(kFlag.size()));
  }
  if (const Json named = settings["pooling_mode"]; named.exists()) {
    modes.clear();
    for (const Json& mode : named.is_array() ? named.elements() : std::vector{named}) {
      modes.push_back(mode.string());
    }
  }
  const std::string mode = fmt::to_string(fmt::join(modes, " and "));
  if (mode == "mean" || mode == "mean_tokens") return Pooling::kMean;
  if (mode == "cls" || mode == "cls_token") return Pooling::kFirst;
  if (mode == "lasttoken") return Pooling::kLast;
  fail("{}: the pooling is {}; only mean, cls and lasttoken are supported", path.string(),
       quote(mode));
}

// That library can lower a text's case before a tokenizer that would keep it.
void refuse_own_lower_casing(const fs::path& folder) {
  const Json lowers = Json::read_if_exists(folder / "sentence_bert_config.json")["do_lower_case"];
  if (!lowers.boolean_or(false)) return;
  if (Json::read_if_exists(folder / "tokenizer_config.json")["do_lower_case"].boolean_or(false)) {
    return;
  }
  lowers.refuse("is true, which is supported only if the tokenizer lowers the case too");
}

// Every vector is normalised when it is served, so a module that does that changes nothing.
std::optional<Pooling> read_modules(const fs::path& folder, bool is_encoder) {
  if (std::error_code ignored; !fs::exists(folder / "modules.json", ignored)) return std::nullopt;
  const std::vector<Json> modules = Json::read_array(folder / "modules.json");
  const auto is_a = [](const Json& module, std::string_view type) {
    return module["type"].string().ends_with(type);
  };
  std::optional<Pooling> pooling;
  for (const Json& module : modules) {
    if (!is_a(module, ".Pooling")) continue;
    const std::string_view path = module["path"].string();
    if (path == ".." || path.find('/') != path.npos) module["path"].refuse("must name a subfolder");
    pooling = read_pooling_module(folder / path / "config.json");
  }
  if (!pooling && !is_encoder) return std::nullopt;
  for (const Json& module : modules) {
    if (is_a(module, ".Transformer") || is_a(module, ".Pooling") || is_a(module, ".Normalize")) {
      continue;
    }
    module["type"].refuse(
        fmt::format("is {}; only the modules Transformer, Pooling and Normalize are supported",
                    quote(module["type"].string())));
  }
  refuse_own_lower_casing(folder);
  return pooling;
}

// Its config.json is that of a chat model, so only its name tells them apart.
bool is_qwen3_reranker(const fs::path& folder, const Json& config) {
  if (config["model_type"].string() != "qwen3") return false;
  const auto holds = [](std::string_view text, std::string_view part) {
    return lower_case(std::string(text)).find(part) != std::string::npos;
  };
  if (holds(fs::canonical(folder).filename().string(), "qwen3-reranker")) return true;
  std::error_code ignored;
  return fs::is_regular_file(folder / "README.md", ignored) &&
         holds("\n" + std::string(MappedFile(folder / "README.md").text()), "\n# qwen3-reranker");
}

}  // namespace

bool describes_encoder(const Json& config) {
  const std::string_view type = config["model_type"].string();
  return type == "bert" || type == "roberta" || type == "xlm-roberta";
}

bool describes_classifier(const Json& config) {
  return config["architectures"].item(0).string_or("").ends_with("ForSequenceClassification");
}

Pooling read_purpose(const fs::path& folder, const Json& config) {
  const bool is_encoder = describes_encoder(config);
  if (const std::optional<Pooling> pooling = read_modules(folder, is_encoder)) return *pooling;
  if (is_encoder) return describes_classifier(config) ? Pooling::kRank : Pooling::kMean;
  return is_qwen3_reranker(folder, config) ? Pooling::kRank : Pooling::kNone;
}

}  // namespace ternd::convert
