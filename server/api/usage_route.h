#pragma once

#include "server/api/service.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

// Gives the caller's totals from the ledger, or everyone's for an admin. It runs on a worker.
http::Response get_usage(const http::RequestHead& head, const Caller& caller, Service& service);

}  // namespace ternd::api
