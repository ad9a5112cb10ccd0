#pragma once

#include "server/api/post.h"

namespace ternd::api {

// Ranks `documents` in Cohere's and Jina's form, or `texts` in that of Text Embeddings Inference.
http::Reply post_rerank(const Post& post);

}  // namespace ternd::api
