#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "engine/load/card_choice.h"
#include "engine/load/device_bytes.h"

namespace ternd {

// Decides which models `auto` puts on the cards of an optional driver. Such a card may be slower
// than the CPU with part of a model, and nobody asked for it, so they get only models that fit on
// them whole, beside those that they have already, and only if they pass their start-up checks.
class CardTrial {
 public:
  // `check` throws an Error if the card fails. Each function is called at most once for a card.
  CardTrial(std::function<int64_t(const Device&)> free_bytes,
            std::function<void(const Device&)> check);

  // Gives nothing if the model may have the cards, and otherwise the warning that says why not. A
  // model that is judged again gives up what it had.
  std::optional<UserMessage> judge(const std::string& name, const DeviceChoice& choice,
                                   const AskedModel& model);

 private:
  int64_t room_on(const Device& device);

  std::function<int64_t(const Device&)> free_bytes_;
  std::function<void(const Device&)> check_;
  DeviceBytes free_;
  std::map<std::string, std::optional<UserMessage>> failures_;  // of the cards that were checked
  std::map<std::string, DeviceBytes> claims_;                   // of the models that have cards
};

}  // namespace ternd
