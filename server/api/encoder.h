#pragma once

#include <boost/json/object.hpp>
#include <span>
#include <string>

#include "server/api/api_error.h"
#include "server/api/completion.h"

namespace ternd::api {

// Writes the reply to one request in one dialect.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // A reply that is not streamed, from one event for each choice.
  virtual boost::json::object whole(std::span<const Event> choices, const Usage& usage) = 0;

  // The rest give server-sent events. A stream ends with `last` or `failure`.
  virtual std::string next(const Event& event) = 0;
  virtual std::string last(const Event& event, const Usage& usage) = 0;
  virtual std::string failure(const ApiError& error) = 0;
  virtual std::string keep_alive() = 0;
};

}  // namespace ternd::api
