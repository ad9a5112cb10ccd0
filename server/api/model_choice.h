#pragma once

#include <string>
#include <string_view>

#include "server/api/route_table.h"
#include "server/models/model_registry.h"

namespace ternd::api {

// Finds the model that answers to `name` for this caller, and does not load it. `name` may be
// empty. Throws an ApiError with a 404 that lists the caller's choices, or with a 400 if the model
// is known to be of the wrong kind.
ModelInfo choose_model(std::string_view name, Task task, const Call& call);

struct ModelClaim {
  std::string name;
  ModelTicket ticket;
};

// Chooses the model that the request names, and asks for it to be loaded.
ModelClaim claim_model(Task task, const Call& call, const http::Wake& wake);

// Makes the checks of `choose_model` again, since the settings may have changed during a load, and
// the kind of a model that had to be downloaded was not known.
void check_loaded_model(const ServedModel& model, Task task, const Call& call);

}  // namespace ternd::api
