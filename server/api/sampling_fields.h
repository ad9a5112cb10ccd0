#pragma once

#include "engine/request.h"
#include "server/api/field.h"

namespace ternd::api {

// The sampling fields of a request, over `defaults`. With no seed it gets a random one. Throws an
// ApiError.
SamplingParams parse_sampling(const Field& body, const SamplingParams& defaults, int vocabulary);

}  // namespace ternd::api
