#pragma once

#include <boost/json/object.hpp>
#include <boost/json/value.hpp>
#include <span>
#include <string>
#include <string_view>

#include "server/api/completion.h"
#include "server/api/error_response.h"

namespace ternd::api {

struct Prompt;

std::string data_event(const boost::json::object& data);

// A server-sent event with a name, which its data repeats as `type`.
std::string named_event(std::string_view name, boost::json::object data);

// No blank line follows it, since some clients would take that for an event with no data.
inline constexpr std::string_view kEventComment = ":\n";

// An error as a server-sent event, in OpenAI's form.
std::string error_event(const ApiError& error);

// How a route's stream looks while it waits for its model, which is before it has an Encoder.
struct StreamForm {
  std::string_view content_type = http::kEventStreamType;
  std::string_view keep_alive = kEventComment;
  bool is_default = false;  // a request gets a stream unless its `stream` is false
  std::string (*failure)(const ApiError&) = error_event;  // for an error after the status was sent
};

inline constexpr StreamForm kEventStream{};

// Writes the reply to one request in one dialect.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Sees the request before any other method is called.
  virtual void prepare(const CompletionRequest& /*request*/) {}
  virtual void see_prompts(std::span<const Prompt> /*prompts*/) {}  // right after `prepare`

  // For a reply that is not streamed, `note` sees each event in turn, and then `whole` gets them
  // joined into one for each choice.
  virtual void note(const Event& /*event*/) {}
  virtual boost::json::value whole(std::span<const Event> choices, const Usage& usage) = 0;

  virtual ErrorForm error_form() const { return error_json; }

  virtual std::string_view content_type() const { return http::kEventStreamType; }  // of a stream

  // The other methods return a stream's bytes. A stream begins with `first`, once there is
  // something to send after it, and ends with `last` or `failure`.
  virtual std::string first(const Usage& /*so_far*/) { return {}; }
  virtual std::string next(const Event& event) = 0;
  virtual std::string last(const Event& event, const Usage& usage) = 0;
  virtual std::string failure(const ApiError& error) { return data_event(error_form()(error)); }
  virtual std::string keep_alive() { return std::string(kEventComment); }
};

}  // namespace ternd::api
