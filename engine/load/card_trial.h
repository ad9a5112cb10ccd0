#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "engine/load/device_choice.h"
#include "engine/load/model_plan.h"

namespace ternd {

// Decides which models `auto` puts on the card of an optional driver. Such a card may be slower
// than the CPU with part of a model, and nobody asked for it, so it gets only models that fit on it
// whole, beside those that it has already, and only if it passes its start-up checks.
class CardTrial {
 public:
  // `check` throws an Error if the card fails. It is called at most once.
  CardTrial(Device card, int64_t free_bytes, std::function<void()> check);

  // Gives nothing if the model may have the card, and otherwise the warning that says why not. A
  // model that is judged again gives up what it had.
  std::optional<UserMessage> judge(const std::string& name, const gguf::File& file,
                                   const MemoryOptions& memory, const DraftOptions& draft);

 private:
  Device card_;
  int64_t free_bytes_;
  std::function<void()> check_;
  std::optional<UserMessage> failure_;
  std::map<std::string, int64_t> claims_;  // of the models that have the card
};

}  // namespace ternd
