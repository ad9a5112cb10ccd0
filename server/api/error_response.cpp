#include "server/api/error_response.h"

#include <boost/json/value.hpp>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/api/context_overflow.h"

namespace ternd::api {
namespace {

std::string_view error_type(const ApiError& error) {
  if (error.code() == "insufficient_quota") return error.code();
  if (error.status() == 429) return "rate_limit_error";
  return error.status() < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

boost::json::object error_json(const ApiError& error) {
  boost::json::object details{{"message", to_valid_utf8(error.what())},
                              {"type", error_type(error)},
                              {"param", nullptr},
                              {"code", error.code()}};
  if (!error.param().empty()) details["param"] = to_valid_utf8(error.param());
  // llama-server's clients read the two counts from these members.
  if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&error)) {
    details["n_prompt_tokens"] = overflow->tokens();
    details["n_ctx"] = overflow->context();
  }
  return {{"error", std::move(details)}};
}

http::Response error_response(const ApiError& error, ErrorForm form) {
  http::Response response{
      .status = error.status(), .headers = error.headers(), .body = json_text(form(error))};
  if (error.status() == 503 && error.headers().empty()) {
    response.headers.emplace_back("Retry-After", "2");
  }
  return response;
}

}  // namespace ternd::api
