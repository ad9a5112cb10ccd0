#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "engine/interface/model_kind.h"
#include "server/models/model_offer.h"

namespace ternd {

enum class ModelState { kUnloaded, kLoading, kLoaded, kFailed };

inline constexpr std::array<std::string_view, 4> kModelStateNames{"unloaded", "loading", "loaded",
                                                                  "failed"};

constexpr std::string_view state_name(ModelState state) {
  return kModelStateNames.at(static_cast<size_t>(state));
}

// What the header of a model's file says.
struct ModelFacts {
  std::filesystem::path path;
  ModelKind kind = ModelKind::kChat;
  std::string architecture;
  std::string quantization;  // the weight type that takes the most bytes
  int64_t parameters = 0;
  int64_t file_bytes = 0;
  int64_t modified = 0;  // in Unix seconds
  int context = 0;       // as it is served, or would be
  int width = 0;
  std::string digest;  // 64 hex digits that change with the file; no checksum of its content
  int trained_context = 0;
  int vocabulary = 0;
  bool reads_pictures = false;
};

// A model as a listing shows it, whether or not it is loaded.
struct ModelInfo {
  std::string name;
  ModelOffer offer;
  ModelState state = ModelState::kUnloaded;
  std::string failure;              // the cause of kFailed, or of a failed replacement
  std::optional<ModelFacts> facts;  // none if the file is unreadable, or not yet downloaded
  int64_t memory_bytes = 0;         // its part of the budget, while it is loaded
  int64_t gpu_bytes = 0;            // how much of that is a GPU's
  std::optional<double> unloads_in_seconds;  // set while it is idle, if it has `idle_seconds`
  int requests = 0;                          // that hold it
  int waiting = 0;                           // requests that wait for it to load
};

}  // namespace ternd
