#pragma once

#include <string>

#include "server/api/field.h"
#include "server/api/service.h"
#include "server/base/api_error.h"
#include "server/http/handler.h"
#include "server/tenants/caller.h"

namespace ternd::api {

// An authenticated request that needs no loaded model.
struct Call {
  const http::RequestHead& head;
  const Caller& caller;  // has no tenant if the route or the port needs no key
  Field body;            // for GET and DELETE, the query as an object of strings
  Service& service;
  std::string rest;  // what follows a route's path that ends in a slash, unescaped
};

// An authenticated request with its model, which is loaded and of the kind that the route needs.
struct Post {
  const ServedModel& model() const { return *held; }

  const http::RequestHead& head;
  const Caller& caller;
  Field body;  // as in a Call
  Service& service;
  const http::Wake& wake;
  ModelHandle held;         // an unfinished reply keeps a copy
  size_t body_bytes = 0;    // the memory that the parsed body takes
  std::stop_token gone;     // set once the client has left
  double load_seconds = 0;  // how long it waited for the model
};

inline http::Response json_response(const boost::json::object& body) {
  return {.body = json_text(body)};
}

// Ends the work for a client that has left.
inline void check_client_is_there(const std::stop_token& gone) {
  constexpr int kClientClosedRequest = 499;  // as nginx logs it
  if (gone.stop_requested())
    throw ApiError(kClientClosedRequest, "client_gone", "The client has left.");
}

}  // namespace ternd::api
