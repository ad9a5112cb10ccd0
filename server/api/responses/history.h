#pragma once

#include <boost/json/array.hpp>
#include <map>
#include <string>
#include <string_view>

#include "server/api/field.h"
#include "server/api/responses/store.h"
#include "server/http/handler.h"

namespace ternd::api::responses {

// The stored items that a request names, which are read as if it had sent them.
struct History {
  boost::json::array earlier;                       // the conversation of `previous_response_id`
  std::map<size_t, boost::json::value> referenced;  // by the reference's index in `input`
  size_t bytes = 0;                                 // about how much memory those two take
  StoredItems items;  // the request's whole conversation, if its response is to be stored
  bool is_stored = false;
};

// An item with an id may leave out its type.
std::string_view item_type(const Field& item);

// The message for a response or an item that is not in the store. It starts as OpenAI's does.
std::string absence(std::string_view what, std::string_view id);

// Throws an ApiError if the tenant lacks what `body` names, or that is more than a body may hold.
History recall_history(const http::RequestHead& head, const Field& body, const std::string& tenant,
                       Store& store, const RequestLimits& limits);

}  // namespace ternd::api::responses
