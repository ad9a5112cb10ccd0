#pragma once

#include "engine/interface/request.h"
#include "server/api/field.h"

namespace ternd::api {

// Returns `defaults` with the request's sampling fields applied. A request with no seed gets a
// random one. Throws an ApiError.
SamplingParams parse_sampling(const Field& body, const SamplingParams& defaults, int vocabulary);

}  // namespace ternd::api
