#pragma once

#include "server/api/post.h"

// /v1/requests. A tenant sees and cancels its own requests, and an admin everybody's.
namespace ternd::api {

http::Response get_requests(const Call& call);
http::Response delete_request(const Call& call);  // must run on the network thread

}  // namespace ternd::api
