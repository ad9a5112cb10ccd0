#pragma once

#include <memory>

#include "server/api/encoder.h"
#include "server/models/served_model.h"

namespace ternd::api::openai {

// Of /v1/chat/completions and /v1/completions. With `include_usage`, a stream ends with a chunk of
// usage and no choices. Both keep `model`.
std::unique_ptr<Encoder> make_chat_encoder(const ServedModel& model, bool include_usage);
std::unique_ptr<Encoder> make_text_encoder(const ServedModel& model, bool include_usage);

// Of /v1/fim/completions: chat's, but with `content` in every delta, which Continue appends unseen.
std::unique_ptr<Encoder> make_fim_encoder(const ServedModel& model, bool include_usage);

}  // namespace ternd::api::openai
