#pragma once

// llama-server's own routes, and the fields that it adds to OpenAI's. This folder also builds the
// prompts for filling in the middle of a file (FIM), which the `suffix` of OpenAI's text route uses
// too.

#include <memory>
#include <string>
#include <vector>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/models/served_model.h"

namespace ternd::api::llama {

http::Reply post_completion(const Post& post);
http::Reply post_infill(const Post& post);
http::Reply post_embedding(const Post& post);
http::Reply post_tokenize(const Post& post);
http::Reply post_detokenize(const Post& post);
http::Reply post_apply_template(const Post& post);
http::Reply post_load_model(const Post& post);
http::Reply get_props(const Post& post);
http::Response get_slots(const Call& call);
http::Response get_lora_adapters(const Call& call);

// Refuses the routes of llama-server that change its state, or that take sound.
http::Response refuse_route(const Call& call);

// A request to /completion or /infill. Its prompts are all token ids.
struct NativeRequest {
  CompletionRequest completion;
  std::vector<std::string> response_fields;  // empty for all
  bool drops_files = false;                  // some files of `input_extra` did not fit
};

// These throw an ApiError. The first reads all that the two routes share, which is not the prompt.
NativeRequest parse_native_fields(const Field& body, const ServedModel& model);
NativeRequest parse_completion_request(const Field& body, const ServedModel& model);
NativeRequest parse_infill_request(const Field& body, const ServedModel& model);

// Reads a text, or an array of texts and token ids. Only a text at the start gets special tokens.
std::vector<Token> parse_mixed_prompt(const Field& field, const Tokenizer& tokenizer,
                                      EncodeOptions options);

// Reads `n_probs`, `return_progress` and `timings_per_token`.
void read_report_fields(const Field& body, CompletionRequest& request);

// Makes each prompt of a text request the start of a file that ends in the body's `suffix`. Throws
// an ApiError, also for a model that cannot fill in the middle.
void add_suffix(const Field& body, const ServedModel& model, CompletionRequest& request);

// The encoder keeps `model`.
std::unique_ptr<Encoder> make_native_encoder(const ServedModel& model,
                                             const NativeRequest& request);

// A request's settings, under the names of llama-server's fields.
boost::json::object settings_json(const CompletionRequest& request);

boost::json::object timings_json(const Usage& usage);
boost::json::object progress_json(const PromptProgress& progress);

}  // namespace ternd::api::llama
