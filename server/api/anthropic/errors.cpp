#include "server/api/anthropic/dialect.h"

#include <fmt/core.h>

#include <boost/json/value.hpp>

#include "engine/base/utf8.h"
#include "server/api/context_overflow.h"

namespace ternd::api::anthropic {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 408: return "timeout_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

std::string error_message(const ApiError& error) {
  const auto* overflow = dynamic_cast<const ContextOverflow*>(&error);
  if (overflow == nullptr) return to_valid_utf8(error.what());
  // Claude Code compacts its history on reading exactly this. A reply needs one token at least.
  return fmt::format("prompt is too long: {} tokens > {} maximum", overflow->tokens(),
                     overflow->context() - 1);
}

}  // namespace

boost::json::object error_json(const ApiError& error) {
  return {{"type", "error"},
          {"error", boost::json::object{{"type", error_type(error.status())},
                                        {"message", error_message(error)}}}};
}

}  // namespace ternd::api::anthropic
