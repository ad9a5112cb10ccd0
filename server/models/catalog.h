#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/load/device_bytes.h"
#include "server/models/model_info.h"

namespace ternd {

struct ServedModel;

// One model as the settings give it, and the way to load it. Both functions run on a thread of the
// registry's, and throw an Error whose message is the cause.
struct ModelSource {
  std::string name;
  ModelOffer offer;
  int revision = 0;  // a source of the same name but another revision replaces this one
  std::optional<ModelFacts> facts;
  DeviceBytes memory;
  int64_t starting_ram = 0;  // see Resident

  // Unset until the model has been downloaded and its memory planned.
  std::function<std::shared_ptr<const ServedModel>(const std::stop_token&)> load;
  std::string failure;  // why it could not be planned, if that was tried

  // Downloads the model, plans again, and gives the registry the new catalog. It is called for a
  // model that is wanted but has no `load`, or whose last load failed.
  std::function<void(const std::stop_token&)> prepare;

  std::shared_ptr<const ServedModel> loaded;  // set if it has been loaded already
};

// All the models that a server offers.
struct Catalog {
  std::vector<ModelSource> models;
  DeviceBytes capacity;               // for all that are loaded at one time
  bool is_sole = false;               // there is one model, as with -m, and it answers to any name
  bool retries_replacements = false;  // that failed under an earlier catalog
};

}  // namespace ternd
