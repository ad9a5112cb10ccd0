#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/error.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "engine/base/values.h"
#include "server/http/handler.h"
#include "server/http/limits.h"
#include "server/http/random_id.h"

// Converts between Beast's messages and ours. It is all inline, so that only connection.cpp has to
// compile these parts of Beast.
namespace ternd::http {

namespace beast = boost::beast;
using Parser = beast::http::request_parser<beast::http::string_body>;

// How to answer the request in hand.
struct Exchange {
  std::string id = random_id("req_");
  bool is_http_1_1 = true;
  bool omits_body = false;
  bool keeps_alive = false;
  bool has_begun_stream = false;
  Headers headers;  // added to whatever response is sent
};

// A client's own id goes into the log, so it must be one plain word.
inline bool is_usable_id(std::string_view id) {
  constexpr size_t kMaxRequestIdBytes = 128;
  return !id.empty() && id.size() <= kMaxRequestIdBytes &&
         std::ranges::all_of(id, [](char c) { return c > ' ' && c <= '~'; });
}

inline Exchange exchange_for(const beast::http::request<beast::http::string_body>& request) {
  Exchange exchange{.is_http_1_1 = request.version() >= 11,
                    .omits_body = request.method() == beast::http::verb::head,
                    .keeps_alive = request.keep_alive()};
  if (const std::string_view id = request["x-request-id"]; is_usable_id(id)) exchange.id = id;
  return exchange;
}

// A client that takes the server for a proxy sends a whole URL, and a base URL that ends in a slash
// often leads to a doubled slash.
inline std::string path_of(std::string_view target) {
  target = target.substr(0, target.find('?'));
  if (target.starts_with("http://") || target.starts_with("https://")) {
    target.remove_prefix(std::min(target.find('/', target.find("//") + 2), target.size()));
  }
  std::string path;
  for (const char c : target) {
    if (c != '/' || !path.ends_with('/')) path += c;
  }
  return path;
}

inline RequestHead head_of(const beast::http::request_header<>& request, const std::string& id) {
  const std::string_view target = request.target();
  RequestHead head{.method = std::string(request.method_string()),
                   .path = path_of(target),
                   .id = id,
                   .received = Clock::now()};
  if (const size_t mark = target.find('?'); mark < target.size()) {
    head.query = target.substr(mark + 1);
  }
  for (const auto& field : request) {
    head.headers.emplace_back(lower_case(field.name_string()), field.value());
  }
  return head;
}

inline std::string header_text(const Response& response, const Exchange& exchange) {
  beast::http::response_header<> header;
  header.version(exchange.is_http_1_1 ? 11 : 10);
  header.result(response.status);
  header.set(beast::http::field::content_type, response.content_type);
  header.set(beast::http::field::connection, exchange.keeps_alive ? "keep-alive" : "close");
  header.set("x-request-id", exchange.id);
  for (const auto& [name, value] : response.headers) header.set(name, value);
  for (const auto& [name, value] : exchange.headers) header.set(name, value);
  std::ostringstream text;
  text << header;
  return text.str();
}

inline Response event_stream_head(std::string_view content_type, Headers headers, bool chunked) {
  Response head{.content_type = std::string(content_type), .headers = std::move(headers)};
  head.headers.emplace_back("Cache-Control", "no-cache");
  head.headers.emplace_back("X-Accel-Buffering", "no");
  if (chunked) head.headers.emplace_back("Transfer-Encoding", "chunked");
  return head;
}

// An empty chunk would end the body, so there is none unless `is_last`.
inline std::string as_chunks(const std::string& bytes, bool is_last) {
  std::string text;
  if (!bytes.empty()) {
    text = beast::buffers_to_string(beast::http::make_chunk(boost::asio::buffer(bytes)));
  }
  if (is_last) text += beast::buffers_to_string(beast::http::make_chunk_last());
  return text;
}

inline bool expects_continue(const Parser& parser) {
  return beast::iequals(parser.get()[beast::http::field::expect], "100-continue");
}

inline Refusal refusal_for(boost::system::error_code error, const Parser& parser,
                           const Limits& limits) {
  if (error == boost::asio::error::timed_out) {
    const bool in_body = parser.is_header_done();
    const std::chrono::duration<double> time =
        in_body ? limits.body_timeout : limits.header_timeout;
    return {408, "request_timeout",
            fmt::format("The {0} took more than {1} seconds (limits.{0}_timeout).",
                        in_body ? "body" : "header", time.count())};
  }
  if (error == beast::http::error::body_limit) {
    return {413, "request_too_large",
            fmt::format("The body exceeds {} bytes (limits.body_size).", limits.body_bytes)};
  }
  if (error == beast::http::error::header_limit) {
    return {431, "request_too_large",
            fmt::format("The header exceeds {} bytes (limits.header_size).", limits.header_bytes)};
  }
  return {400, "invalid_http",
          fmt::format("The request is not valid HTTP/1.1: {}.", error.message())};
}

inline Refusal surplus_refusal(const Limits& limits) {
  return {503, "too_many_connections",
          fmt::format("The server has {} connections already (limits.connections).",
                      limits.connections)};
}

inline Refusal share_refusal(const Limits& limits) {
  return {
      503, "too_many_connections",
      fmt::format("This tenant has its share of the {} connections already (limits.connections).",
                  limits.connections)};
}

inline Refusal quota_refusal(const Limits& limits) {
  return {503, "queue_full",
          fmt::format("This tenant's other bodies and unread replies left no room in its {} bytes "
                      "for too long (limits.body_timeout).",
                      limits.bytes_in_transit())};
}

}  // namespace ternd::http
