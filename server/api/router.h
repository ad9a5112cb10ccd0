#pragma once

#include <atomic>
#include <memory>

#include "server/api/api_error.h"
#include "server/api/routes.h"
#include "server/api/service.h"
#include "server/http/handler.h"

namespace ternd::api {

// Finds each request's route, and turns what it throws into an error response.
class Router final : public http::Handler {
 public:
  // Called once, from any thread; until then every route answers 503. Keeps `model`.
  void serve(const ServedModel& model);

  std::variant<http::Response, http::BodyHandler> route(const http::RequestHead& head) override;
  http::Response refuse(int status, std::string_view reason, std::string_view path) override;

 private:
  Service& service() const;
  http::BodyHandler body_handler(http::Reply (*post)(const Post&), const http::RequestHead& head);
  http::Response reject(const ApiError& error) const;

  std::unique_ptr<Service> owned_service_;
  std::atomic<Service*> service_ = nullptr;
};

}  // namespace ternd::api
