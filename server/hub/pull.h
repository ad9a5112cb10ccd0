#pragma once

#include <filesystem>
#include <optional>

#include "server/hub/hub_name.h"
#include "server/hub/remote_file.h"

namespace ternd::hub {

// The cache is a stored format: later versions must go on reading it. Under
// CACHE_DIR/models/OWNER/REPO, with both names in lower case:
//
//   files/PATH   a checked GGUF, under its path in the repository, or one that was converted
//   refs/QUANT   one line: the PATH of that quant's first part. Written last; QUANT is in lower
//                case, and is "@default" for a name that has none
//   partial/     unfinished work, which may be deleted
//   lock

// The GGUF (its first part, if split) that an earlier pull left. Uses no network.
std::optional<std::filesystem::path> find_pulled(const HubName& name,
                                                 const std::filesystem::path& cache_dir);

// Like `find_pulled`, but downloads, and if need be converts, a model that is not there.
std::filesystem::path pull(const HubName& name, const std::filesystem::path& cache_dir,
                           const Progress& progress);

}  // namespace ternd::hub
