#pragma once

#include "server/api/embedding.h"
#include "server/api/post.h"

namespace ternd::api {

// Ranks `documents` in Cohere's and Jina's form, or `texts` in that of Text Embeddings Inference.
http::Reply post_rerank(const Post& post);

// Reads what is to be ranked. Throws an ApiError.
EmbeddingRequest parse_ranking_request(const Field& body, const ServedModel& model);

}  // namespace ternd::api
