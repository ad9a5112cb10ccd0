#pragma once

#include "server/api/post.h"

// What the web page needs beyond the routes of other clients.
namespace ternd::api {

// A file of the page, or its index if `name` is empty. Throws an ApiError if there is no such file.
http::Response get_page_file(std::string_view name);

// The caller's own load and counters, or every tenant's for an admin.
http::Response get_status(const Call& call);

}  // namespace ternd::api
