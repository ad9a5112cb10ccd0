#pragma once

#include <initializer_list>
#include <string_view>

#include "engine/interface/request.h"
#include "server/api/field.h"

namespace ternd::api {

// The sampling fields of a request, over `defaults`. With no seed it gets a random one. Throws an
// ApiError.
SamplingParams parse_sampling(const Field& body, const SamplingParams& defaults, int vocabulary);

// llama-server's `samplers`: those that it leaves out are turned off. Throws an ApiError for an
// order that is not ternd's.
void apply_sampler_list(const Field& list, SamplingParams& params);

// The first of `own_names` that is set, or any lower limit under another server's name for it. -1
// is no limit.
int parse_max_tokens(const Field& body, std::initializer_list<std::string_view> own_names,
                     int fallback, int min);

}  // namespace ternd::api
