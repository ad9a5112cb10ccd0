#include "server/api/embedding.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "engine/base/values.h"
#include "server/api/common_fields.h"
#include "server/api/raw_prompts.h"

namespace ternd::api {

bool parse_truncation(const Field& body, bool by_default) {
  const Field side = body["truncation_direction"].or_else(body["truncation_side"]);
  if (lower_case(side.string_or("right")) != "right") {
    side.refuse_unsupported("an input is cut only at its end");
  }
  if (const Field length = body["truncate_prompt_tokens"]) {
    if (whole_number(length.value()) == -1) return true;
    length.refuse_unsupported("an input is cut only to the model's length, so send 'truncate'");
  }
  const Field field = body["truncate"].or_else(body["truncation"]);
  if (!field.is_string()) return field.boolean_or(by_default);
  const std::string word = lower_case(field.string());
  if (word != "end" && word != "none") field.refuse("must be true, false, END or NONE");
  return word == "end";
}

EmbeddingRequest parse_embedding_request(const Field& body, const Field& input,
                                         const ServedModel& model, bool truncates_by_default) {
  EmbeddingRequest request{.inputs = parse_raw_prompts(input, model.tokenizer.size()),
                           .input_field = input.path(),
                           .truncate = parse_truncation(body, truncates_by_default),
                           .cache_salt = parse_cache_salt(body)};
  if (const Field dimensions = body["dimensions"]) {
    request.dimensions = dimensions.integer(1, model.engine.limits().vector_size);
  }
  const int usual_norm = body["normalize"].boolean_or(true) ? kEuclideanNorm : kNoNorm;
  constexpr int kHighestNorm = 16;
  request.norm = body["embd_normalize"].integer_or(usual_norm, kNoNorm, kHighestNorm);
  if (!body["add_special_tokens"].boolean_or(true)) {
    body["add_special_tokens"].refuse_unsupported("send the input as token ids instead");
  }
  return request;
}

void append_json_floats(std::span<const float> values, std::string& text) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ',';
    if (!std::isfinite(values[i])) {
      text += "null";
      continue;
    }
    const size_t start = text.size();
    fmt::format_to(std::back_inserter(text), "{}", values[i]);
    // A client with types would read 0 as an integer.
    if (text.find_first_of(".e", start) == std::string::npos) text += ".0";
  }
  text += ']';
}

}  // namespace ternd::api
