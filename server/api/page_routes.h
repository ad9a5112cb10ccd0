#pragma once

#include "server/api/service.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

// What the web page needs beyond the routes of other clients.
namespace ternd::api {

// A file of the page, which needs no model. Throws an ApiError if there is none of that name.
http::Response get_page_file(const http::RequestHead& head);

// The caller's own load and counters, or every tenant's for an admin.
http::Response get_status(const http::RequestHead& head, const Caller& caller, Service& service);

}  // namespace ternd::api
