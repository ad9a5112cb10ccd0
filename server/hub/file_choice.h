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

// Takes "-00001-of-00003" off the end of `stem`, and gives the number of parts.
size_t take_part_count(std::string& stem);

}  // namespace ternd::hub
