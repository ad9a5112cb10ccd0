#include "server/api/service.h"

#include "server/base/api_error.h"

namespace ternd::api {

void Service::check_open() const {
  if (models.health().failure) {
    throw ApiError(503, "engine_failed", "The engine has failed; the server's log has the cause.");
  }
  if (phase != Phase::kServing)
    throw ApiError(503, "shutting_down", "The server is shutting down.");
}

}  // namespace ternd::api
