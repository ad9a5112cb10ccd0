#pragma once

#include "server/api/field.h"
#include "server/api/service.h"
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
};

}  // namespace ternd::api
