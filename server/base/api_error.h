#pragma once

#include <string>
#include <utility>

#include "engine/base/error.h"
#include "server/base/headers.h"

namespace ternd::api {

// A refusal, in no dialect's form.
class ApiError : public Error {
 public:
  // `param` names the field at fault, if one is.
  ApiError(int status, std::string code, const std::string& message, std::string param = {})
      : Error(message), status_(status), code_(std::move(code)), param_(std::move(param)) {}

  int status() const { return status_; }
  const std::string& code() const { return code_; }
  const std::string& param() const { return param_; }
  const http::Headers& headers() const { return headers_; }

  ApiError with_headers(http::Headers headers) && {
    headers_ = std::move(headers);
    return std::move(*this);
  }

 private:
  int status_;
  std::string code_;
  std::string param_;
  http::Headers headers_;
};

}  // namespace ternd::api
