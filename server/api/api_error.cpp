#include "server/api/api_error.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "server/text/utf8.h"

namespace ternd::api {

boost::json::object error_json(const ApiError& error) {
  boost::json::object details{
      {"message", to_valid_utf8(error.what())},
      {"type", error.status() < 500 ? "invalid_request_error" : "server_error"},
      {"param", nullptr},
      {"code", error.code()}};
  if (!error.param().empty()) details["param"] = to_valid_utf8(error.param());
  return {{"error", std::move(details)}};
}

http::Response error_response(const ApiError& error) {
  http::Response response{.status = error.status(),
                          .body = boost::json::serialize(error_json(error))};
  if (error.status() == 503) response.headers.emplace_back("Retry-After", "2");
  return response;
}

}  // namespace ternd::api
