#pragma once

// The form of an embedding or ranking request that all dialects share, and of its result.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/api/completion.h"
#include "server/api/error_response.h"
#include "server/api/post.h"

namespace ternd::api {

// Norms go by llama-server's numbers: p from 1 on is the p-norm.
inline constexpr int kNoNorm = -1;
inline constexpr int kInt16Norm = 0;  // the largest value is scaled to just fit 16 bits
inline constexpr int kEuclideanNorm = 2;

struct EmbeddingRequest {
  std::vector<RawPrompt> inputs;     // for ranking, the documents, which must be texts
  std::string input_field;           // the dialect's name for `inputs`, for errors
  std::optional<std::string> query;  // set for ranking
  bool truncate = false;             // an input that is too long is cut, and not refused
  std::optional<int> dimensions;     // a vector is cut to this many before it is normalised
  int norm = kEuclideanNorm;         // a ranking has none
  std::string cache_salt;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // in the inputs' order; for ranking, one logit each
  Usage usage;
};

// Reads whether the body asks to cut inputs that are too long, in any server's words.
bool parse_truncation(const Field& body, bool by_default);

// Reads `input`, which is a text, token ids, or a list of either, and the body's other fields.
// Throws an ApiError, also for an empty input.
EmbeddingRequest parse_embedding_request(const Field& body, const Field& input,
                                         const ServedModel& model,
                                         bool truncates_by_default = false);

// Appends a JSON array with each value's shortest spelling. As a JSON value, a large reply would
// take several times the memory.
void append_json_floats(std::span<const float> values, std::string& text);

// Gives a reply's body. It is called on a worker.
using EmbeddingWriter = std::function<std::string(const Embeddings&)>;

// Submits the request, which is charged and recorded as a completion is. Throws an ApiError.
http::Reply start_embedding(const EmbeddingRequest& request, EmbeddingWriter write,
                            const Post& post, ErrorForm errors = error_json);

}  // namespace ternd::api
