#pragma once

// What completions and embeddings have in common, on their way to the engine and back.

#include <chrono>

#include "engine/interface/request.h"
#include "server/base/api_error.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

inline double seconds_since(http::Clock::time_point start) {
  return std::chrono::duration<double>(http::Clock::now() - start).count();
}

inline Owner owner_of(const Caller& caller) {
  return {caller.tenant->name, caller.tenant->weight, caller.user, caller.tenant->cache_group};
}

// Throws an ApiError if the engine has given up the work.
inline void check_not_given_up(const GenerationUpdate& update) {
  // Claude Code drops its pictures only if it reads the first words.
  if (!update.refusal.empty()) {
    throw ApiError(400, "invalid_image", "Could not process image: " + update.refusal + ".");
  }
  if (update.finish == FinishReason::kCancelled) {
    throw ApiError(503, "shutting_down", "The server is shutting down.");
  }
  if (update.finish == FinishReason::kFailed) {
    throw ApiError(503, "engine_failed", "The engine has failed; the server's log has the cause.");
  }
}

}  // namespace ternd::api
