#pragma once

#include "engine/interface/sampling_params.h"
#include "server/api/common_fields.h"
#include "server/api/field.h"

namespace ternd::api {

// Returns the default sampling with the request's fields applied. A request with no seed gets that
// of the settings, or else a random one. Throws an ApiError.
SamplingParams parse_sampling(const Field& body, const RequestDefaults& defaults);

}  // namespace ternd::api
