#pragma once

// Behind deploy/haproxy/conversations.cfg, the id of a response or an item ends with the name of
// the replica that stores it. So any balancer can find it again, and none has to remember.

#include <string>
#include <string_view>

#include "server/http/handler.h"

namespace ternd::api::responses {

// Gives what to put at the end of new ids: `_NAME`, or nothing if no balancer named this replica.
std::string id_suffix(const http::RequestHead& head);

// For an id that is not in the store. If it is another replica's, and the balancer could not read
// the body that has it, throws an ApiError that redirects the client there.
void redirect_to_holder(const http::RequestHead& head, std::string_view id);

}  // namespace ternd::api::responses
