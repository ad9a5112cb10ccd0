#pragma once

#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <span>
#include <string>
#include <string_view>

#include "server/api/completion.h"
#include "server/api/error_response.h"

namespace ternd::api {

std::string data_event(const boost::json::object& data);

// A server-sent event with a name, which its data repeats as `type`.
std::string named_event(std::string_view name, boost::json::object data);

// Writes the reply to one request in one dialect.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Sees the request before any other method is called.
  virtual void prepare(const CompletionRequest& /*request*/) {}

  // For a reply that is not streamed, `note` sees each event in turn, and then `whole` gets them
  // joined into one for each choice.
  virtual void note(const Event& /*event*/) {}
  virtual boost::json::value whole(std::span<const Event> choices, const Usage& usage) = 0;

  virtual ErrorForm error_form() const { return error_json; }

  // The other methods return server-sent events. A stream begins with `first`, once there is
  // something to send after it, and ends with `last` or `failure`.
  virtual std::string first(const Usage& /*so_far*/) { return {}; }
  virtual std::string next(const Event& event) = 0;
  virtual std::string last(const Event& event, const Usage& usage) = 0;
  virtual std::string failure(const ApiError& error) { return data_event(error_form()(error)); }
  virtual std::string keep_alive() { return ":\n\n"; }
};

}  // namespace ternd::api
