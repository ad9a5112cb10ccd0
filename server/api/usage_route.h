#pragma once

#include "server/api/post.h"

namespace ternd::api {

// Gives the caller's totals from the ledger, or everyone's for an admin. It runs on a worker.
http::Response get_usage(const Call& call);

}  // namespace ternd::api
