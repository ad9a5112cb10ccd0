#pragma once

#include <memory>
#include <string>

#include "server/api/encoder.h"

namespace ternd::api::anthropic {

std::unique_ptr<Encoder> make_encoder(std::string model_name);

}  // namespace ternd::api::anthropic
