#include "server/api/ollama/dialect.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <type_traits>

#include "engine/base/utf8.h"
#include "engine/gguf/file.h"
#include "engine/tokenizer/fim_tokens.h"
#include "server/api/model_choice.h"

namespace ternd::api::ollama {
namespace {

namespace json = boost::json;

using SystemClock = std::chrono::system_clock;

// Such as "135M" or "27.4B".
std::string parameter_size(int64_t parameters) {
  const bool is_billions = parameters >= 999'500'000;
  return fmt::format("{:.3g}{}", static_cast<double>(parameters) / (is_billions ? 1e9 : 1e6),
                     is_billions ? "B" : "M");
}

// Clients require every field, so a model whose file is not there yet has empty ones.
ModelFacts facts_of(const ModelInfo& model) {
  constexpr size_t kDigestDigits = 64;
  return model.facts.value_or(ModelFacts{.digest = std::string(kDigestDigits, '0')});
}

std::string modified_at(const ModelFacts& facts) {
  return timestamp(SystemClock::from_time_t(facts.modified));
}

json::object details_json(const ModelFacts& facts) {
  return {{"parent_model", ""},
          {"format", "gguf"},
          {"family", facts.architecture},
          {"families", json::array(1, json::string(facts.architecture))},
          {"parameter_size", facts.parameters > 0 ? parameter_size(facts.parameters) : ""},
          {"quantization_level", facts.quantization}};
}

json::object listing_entry(const ModelInfo& model, const ModelFacts& facts, int64_t bytes) {
  return {{"name", tagged_name(model.name)},
          {"model", tagged_name(model.name)},
          {"size", bytes},
          {"digest", facts.digest},
          {"details", details_json(facts)}};
}

// Ollama too gives a distant date for a model that stays.
std::string expires_at(const ModelInfo& model) {
  constexpr double kCentury = 100 * 365.25 * 86400;
  const double idle_seconds = model.offer.idle_seconds.value_or(kCentury);
  const std::chrono::duration<double> left(
      std::min(model.unloads_in_seconds.value_or(idle_seconds), kCentury));
  return timestamp(SystemClock::now() + std::chrono::duration_cast<SystemClock::duration>(left));
}

template <typename Scalar>
json::value scalar_json(const Scalar& value) {
  if constexpr (std::is_same_v<Scalar, std::string>) {
    return json::string(to_valid_utf8(value));
  } else if constexpr (std::is_floating_point_v<Scalar>) {
    return std::isfinite(value) ? json::value(value) : json::value();
  } else {
    return json::value(value);
  }
}

// Without `is_verbose`, a long list such as the vocabulary is null.
json::value metadata_json(const gguf::Value& value, bool is_verbose) {
  constexpr size_t kLongestList = 1024;
  const auto convert = [&]<typename Held>(const Held& held) -> json::value {
    if constexpr (gguf::kIsArray<Held>) {
      if (held.size() > kLongestList && !is_verbose) return nullptr;
      json::array list;
      for (const auto& item : held) list.push_back(scalar_json<typename Held::value_type>(item));
      return list;
    } else {
      return scalar_json(held);
    }
  };
  return std::visit(convert, value);
}

// A file that is gone or unreadable leaves only the facts that the registry has.
gguf::Metadata read_metadata(const ModelFacts& facts) {
  try {
    return gguf::File::open_any_types(facts.path).metadata();
  } catch (const Error&) {
    return {};
  }
}

json::object model_info_json(const gguf::Metadata& metadata, const ModelFacts& facts,
                             bool is_verbose) {
  json::object info;
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with("tokenizer.chat_template")) continue;
    info[to_valid_utf8(key)] = metadata_json(value, is_verbose);
  }
  info["general.architecture"] = facts.architecture;
  info["general.parameter_count"] = facts.parameters;
  // Clients fit their prompts to this, so it is the context that is served.
  info[facts.architecture + ".context_length"] = facts.context;
  return info;
}

// What a loaded model says of itself, or else its file.
struct ChatTraits {
  std::string template_source;
  bool fills_gaps = false;
};

ChatTraits chat_traits(const std::string& name, const gguf::Metadata& metadata,
                       const Service& service) {
  ChatTraits traits{metadata.string("tokenizer.chat_template").value_or(""),
                    find_fim_tokens(metadata).has_value()};
  service.models.for_each_loaded([&](const ServedModel& loaded) {
    if (loaded.name == name) traits = {loaded.template_source, loaded.fim.has_value()};
  });
  return traits;
}

// Any model that chats takes tools, since ternd describes them where its template cannot.
json::array capabilities_json(const ModelFacts& facts, const ChatTraits& traits) {
  json::array names;
  if (facts.kind == ModelKind::kEmbedding) names.emplace_back("embedding");
  if (facts.kind != ModelKind::kChat) return names;
  names = {"completion", "tools"};
  if (facts.reads_pictures) names.emplace_back("vision");
  if (traits.fills_gaps) names.emplace_back("insert");
  const auto mentions = [&](std::string_view mark) {
    return traits.template_source.find(mark) != std::string::npos;
  };
  if (mentions("think>") || mentions("enable_thinking") || mentions("[THINK]") ||
      mentions(tags::kAnalysisHeader)) {
    names.emplace_back("thinking");
  }
  return names;
}

}  // namespace

http::Response get_tags(const Call& call) {
  json::array models;
  for (const ModelInfo& model : call.service.models.list(call.caller.tenant->models)) {
    const ModelFacts facts = facts_of(model);
    json::object entry = listing_entry(model, facts, facts.file_bytes);
    entry["modified_at"] = modified_at(facts);
    models.emplace_back(std::move(entry));
  }
  return json_response({{"models", std::move(models)}});
}

http::Response get_ps(const Call& call) {
  json::array models;
  for (const ModelInfo& model : call.service.models.list(call.caller.tenant->models)) {
    if (model.state != ModelState::kLoaded) continue;
    const ModelFacts facts = facts_of(model);
    json::object entry = listing_entry(model, facts, model.memory_bytes);
    entry["expires_at"] = expires_at(model);
    entry["size_vram"] = model.gpu_bytes;
    entry["context_length"] = facts.context;
    models.emplace_back(std::move(entry));
  }
  return json_response({{"models", std::move(models)}});
}

http::Response post_show(const Call& call) {
  const std::string_view name = call.body["model"].or_else(call.body["name"]).string_or("");
  const bool is_verbose = call.body["verbose"].boolean_or(false);
  const ModelInfo model = choose_model(name, Task::kAny, call);
  const ModelFacts facts = facts_of(model);
  const gguf::Metadata metadata = read_metadata(facts);
  const ChatTraits traits = chat_traits(model.name, metadata, call.service);
  json::object shown{{"modelfile", fmt::format("FROM {}\n", tagged_name(model.name))},
                     {"template", to_valid_utf8(traits.template_source)},
                     {"details", details_json(facts)},
                     {"model_info", json::object()},
                     {"capabilities", capabilities_json(facts, traits)},
                     {"modified_at", modified_at(facts)}};
  if (model.facts) {
    shown["parameters"] = fmt::format("num_ctx {}", facts.context);
    shown["model_info"] = model_info_json(metadata, facts, is_verbose);
  }
  return json_response(shown);
}

}  // namespace ternd::api::ollama
