#pragma once

#include "server/api/completion.h"
#include "server/api/field.h"
#include "server/api/openai/dialect.h"
#include "server/models/served_model.h"

// Both throw an ApiError, also for a model that cannot fill in the middle.
namespace ternd::api::llama {

struct InfillRequest {
  CompletionRequest completion;
  bool drops_files = false;  // of `input_extra`, for lack of room
};

// Of /infill.
InfillRequest parse_infill_request(const Field& body, const openai::RequestDefaults& defaults,
                                   const ServedModel& model);

// Makes each prompt of a text request the start of a file that ends in the body's `suffix`.
void add_suffix(const Field& body, const ServedModel& model, CompletionRequest& request);

}  // namespace ternd::api::llama
