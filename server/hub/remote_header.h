#pragma once

#include <optional>
#include <span>

#include "engine/gguf/metadata.h"
#include "server/hub/repository.h"

namespace ternd::hub {

struct HeaderFacts {
  std::optional<int64_t> width;
  bool has_mtp_head = false;
};

// Reads the headers of a GGUF's parts, which spares the user gigabytes of weights that could not be
// run: it throws an Error for those, and a TransientError if the hub does not answer.
HeaderFacts check_headers(const Repository& repository, std::span<const RemoteFile> parts);

std::optional<int64_t> width_of(const gguf::Metadata& metadata);
bool is_of_mtp_head(std::string_view tensor_name);

}  // namespace ternd::hub
