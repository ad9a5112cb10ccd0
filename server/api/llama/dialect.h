#pragma once

// llama-server's /infill, /props and `timings`. This folder also builds the prompts for filling in
// the middle of a file (FIM), which the `suffix` of OpenAI's text route uses too.

#include <memory>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/models/served_model.h"

namespace ternd::api::llama {

http::Reply get_props(const Post& post);
http::Reply post_infill(const Post& post);
http::Reply post_tokenize(const Post& post);
http::Reply post_detokenize(const Post& post);
http::Reply post_apply_template(const Post& post);

struct InfillRequest {
  CompletionRequest completion;
  bool drops_files = false;  // some files of `input_extra` did not fit in the context
};

// This and `add_suffix` throw an ApiError, also for a model that cannot fill in the middle.
InfillRequest parse_infill_request(const Field& body, const RequestDefaults& defaults,
                                   const ServedModel& model);

// Makes each prompt of a text request the start of a file that ends in the body's `suffix`.
void add_suffix(const Field& body, const ServedModel& model, CompletionRequest& request);

// The encoder keeps `model`.
std::unique_ptr<Encoder> make_infill_encoder(const ServedModel& model, bool drops_files);

boost::json::object props_json(const ServedModel& model);
boost::json::object timings_json(const Usage& usage);

}  // namespace ternd::api::llama
