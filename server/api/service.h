#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

#include "server/api/request_list.h"
#include "server/api/responses/store.h"
#include "server/api/server.h"
#include "server/http/quota.h"
#include "server/metrics/metrics.h"
#include "server/models/model_registry.h"
#include "server/pictures/picture_checker.h"
#include "server/tenants/accounts.h"

namespace ternd::api {

// What the routes share once the server takes requests.
struct Service {
  enum class Phase { kServing, kDraining, kAborting };

  Service(ModelRegistry& served, Accounts& kept, const ServerOptions& options = {},
          const MetricAliases& also_as = {})
      : models(served),
        accounts(kept),
        limits(options.limits),
        stuck_seconds(options.stuck_seconds),
        has_slots_route(options.has_slots_route),
        metrics(also_as) {}

  bool engine_is_stuck() const { return models.health().silent_seconds > stuck_seconds; }

  // Throws an ApiError, with a 503, once the server is stopping or its engine has failed.
  void check_open() const;

  ModelRegistry& models;
  Accounts& accounts;
  const RequestLimits limits;
  double stuck_seconds;
  const bool has_slots_route;
  Metrics metrics;
  http::Quota queue_memory{limits.queue_bytes};  // for unfinished requests, by tenant
  RequestList requests;
  responses::Store stored_responses{limits.stored_bytes, limits.stored_seconds};
  pictures::PictureChecker picture_checker{limits.image_pixels};
  int64_t started = std::time(nullptr);
  std::atomic<Phase> phase = Phase::kServing;
};

}  // namespace ternd::api
