#pragma once

#include <initializer_list>
#include <string_view>

#include "server/api/field.h"

// Fields with which other servers' clients change a reply, and which ternd cannot honour. To ignore
// one would give the client something else than it asked for, so each throws an ApiError, unless
// its value is empty or leaves the reply as it is.
namespace ternd::api {

// Those that no route honours.
void refuse_foreign_fields(const Field& body);

// Those that only other routes honour. Their neutral values are false, and 0 or less.
void refuse_fields_of_other_routes(const Field& body,
                                   std::initializer_list<std::string_view> names);

}  // namespace ternd::api
