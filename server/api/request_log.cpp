#include "server/api/request_log.h"

#include <boost/json/value.hpp>

namespace ternd::api {

void log_request(const http::RequestHead& head, const Caller* caller, std::string_view outcome,
                 const boost::json::object& details, LogLevel level) {
  constexpr size_t kMaxPathBytes = 200;
  const auto elapsed = http::Clock::now() - head.received;
  boost::json::object fields{
      {"id", head.id}, {"path", head.path.substr(0, kMaxPathBytes)}, {"outcome", outcome}};
  fields.insert(details.begin(), details.end());
  fields["total_ms"] = std::chrono::round<std::chrono::milliseconds>(elapsed).count();
  if (caller != nullptr) {
    fields["tenant"] = caller->tenant->name;
    if (!caller->key_id.empty()) fields["key_id"] = caller->key_id;
    if (!caller->user.empty()) fields["user"] = caller->user;
  }
  log_event(level, "request", fields);
}

}  // namespace ternd::api
