#pragma once

#include <memory>

#include "server/api/encoder.h"
#include "server/models/served_model.h"

namespace ternd::api::llama {

// Keeps `model`.
std::unique_ptr<Encoder> make_infill_encoder(const ServedModel& model, bool drops_files);

}  // namespace ternd::api::llama
