#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/weight_format.h"
#include "server/hub/hub_name.h"
#include "server/hub/remote_file.h"

namespace ternd::hub {

// The quants to try when none is named, best first.
inline constexpr const char* kDefaultQuants[] = {"Q4_K_M", "PQ2_0", "Q8_0"};

struct FileChoice {
  std::string quant;
  std::vector<RemoteFile> files;         // a GGUF's parts in order, or a converter's input
  std::optional<WeightType> convert_to;  // set for the latter
};

// Throws an Error that lists the choices if the repository has nothing that fits `name`.
FileChoice choose_files(const HubName& name, std::span<const RemoteFile> listing);

}  // namespace ternd::hub
