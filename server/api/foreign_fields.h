#pragma once

#include <span>
#include <string_view>

#include "server/api/field.h"

namespace ternd::api {

// Throws an ApiError for a field that would change the reply on another server, and that ternd
// cannot honour, or honours only on other routes. Ignoring it would give the client something that
// it did not ask for. A value that is empty, or would leave the reply as it is, passes.
void refuse_foreign_fields(const Field& body, std::span<const std::string_view> of_other_routes);

}  // namespace ternd::api
