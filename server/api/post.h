#pragma once

#include "server/api/field.h"
#include "server/api/service.h"
#include "server/base/api_error.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

// An authenticated request with a JSON body.
struct Post {
  const http::RequestHead& head;
  const Caller& caller;
  Field body;
  Service& service;
  const http::Wake& wake;
  size_t body_bytes = 0;  // the memory that the parsed body takes
  std::stop_token gone;   // set once the client has left
};

// Ends the work for a client that has left.
inline void check_client_is_there(const std::stop_token& gone) {
  constexpr int kClientClosedRequest = 499;  // as nginx logs it
  if (gone.stop_requested())
    throw ApiError(kClientClosedRequest, "client_gone", "The client has left.");
}

}  // namespace ternd::api
