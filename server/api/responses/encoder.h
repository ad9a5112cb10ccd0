#pragma once

#include <boost/json/object.hpp>
#include <memory>
#include <string_view>

#include "server/api/encoder.h"
#include "server/api/responses/tool_set.h"

namespace ternd::api::responses {

// `tools` and `settings` are the Request's.
std::unique_ptr<Encoder> make_encoder(std::string_view model_name, ToolSet tools,
                                      boost::json::object settings);

}  // namespace ternd::api::responses
