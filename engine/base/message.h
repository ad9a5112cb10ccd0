#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "engine/base/error.h"

namespace ternd {

// Identifies a setting that a message blames or recommends. The engine does not know how a user
// gives a setting: server/config/flag_names.h turns the key into a flag.
struct SettingName {
  std::string_view key;

  bool operator==(const SettingName&) const = default;
};

namespace setting {
inline constexpr SettingName kModel{"model.path"};
inline constexpr SettingName kProjector{"model.mmproj"};
inline constexpr SettingName kImageMinTokens{"model.image_min_tokens"};
inline constexpr SettingName kImageMaxTokens{"model.image_max_tokens"};
inline constexpr SettingName kContext{"model.context"};
inline constexpr SettingName kDevice{"engine.device"};
inline constexpr SettingName kTensorSplit{"engine.tensor_split"};
inline constexpr SettingName kMainGpu{"engine.main_gpu"};
inline constexpr SettingName kSlots{"engine.slots"};
inline constexpr SettingName kReserveMemory{"engine.reserve_memory"};
inline constexpr SettingName kGpuLayers{"engine.gpu_layers"};
inline constexpr SettingName kCpuExpertLayers{"engine.cpu_expert_layers"};
inline constexpr SettingName kExpertCache{"engine.expert_cache"};
inline constexpr SettingName kCacheType{"cache.type"};
inline constexpr SettingName kCacheMemory{"cache.memory"};
inline constexpr SettingName kCacheTokens{"cache.tokens"};
inline constexpr SettingName kRamTier{"cache.host_memory"};
inline constexpr SettingName kDraftModel{"speculation.draft_model"};
inline constexpr SettingName kSpeculationType{"speculation.type"};
inline constexpr SettingName kBenchDepth{"bench.depth"};
inline constexpr SettingName kPerplexityChunks{"perplexity.chunks"};
inline constexpr SettingName kPerplexityBaseline{"perplexity.baseline"};
}  // namespace setting

// One line for the user, made of text and settings: "lower " + setting::kContext.
struct UserMessage {
  UserMessage() = default;
  UserMessage(const char* text) : parts{std::string(text)} {}
  UserMessage(std::string text) : parts{std::move(text)} {}
  UserMessage(SettingName setting) : parts{setting} {}

  bool operator==(const UserMessage&) const = default;

  // Each setting is written as `spell` gives it, which by default is as its key.
  std::string text(const std::function<std::string(SettingName)>& spell = {}) const {
    std::string line;
    for (const auto& part : parts) {
      const auto* name = std::get_if<SettingName>(&part);
      line += !name ? std::get<std::string>(part) : spell ? spell(*name) : std::string(name->key);
    }
    return line;
  }

  std::vector<std::variant<std::string, SettingName>> parts;
};

inline UserMessage operator+(UserMessage start, const UserMessage& end) {
  start.parts.insert(start.parts.end(), end.parts.begin(), end.parts.end());
  return start;
}

// An Error whose message may name settings.
struct SettingError : Error {
  explicit SettingError(UserMessage line) : Error(line.text()), message(std::move(line)) {}

  UserMessage message;
};

inline UserMessage message_of(const std::exception& error) {
  const auto* with_settings = dynamic_cast<const SettingError*>(&error);
  return with_settings != nullptr ? with_settings->message : error.what();
}

}  // namespace ternd
