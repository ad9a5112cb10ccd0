#pragma once

// server/hub downloads models from huggingface.co into a cache: it chooses a repository's files,
// checks their headers first, resumes and verifies downloads, and converts safetensors.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "engine/base/message.h"
#include "engine/interface/draft_kind.h"
#include "server/hub/access.h"
#include "server/hub/hub_name.h"
#include "server/hub/remote_file.h"
#include "server/hub/retry.h"

namespace ternd::hub {

// The cache is a stored format: later versions must go on reading it. Under
// CACHE_DIR/models/OWNER/REPO, with both names in lower case:
//
//   files/PATH   a checked GGUF, under its path in the repository, or one that was converted
//   refs/QUANT   one line: the PATH of that quant's first part. Written last; QUANT is in lower
//                case, and is "@default" for a name that has none
//   refs/QUANT@head  the PATH of the MTP head that goes with it, if there is one
//   refs/FILE@mmproj  the PATH of the projector for the model in that file. It is empty if the
//                repository has none
//   refs/QUANT@FILE@dflash  the PATH of the DFlash drafter for the model in that file
//   partial/     unfinished work, which may be deleted
//   lock

// The GGUF (its first part, if split) that an earlier pull left. Uses no network.
std::optional<std::filesystem::path> find_pulled(const HubName& name,
                                                 const std::filesystem::path& cache_dir);

// The MTP head that was pulled with that model, or as a draft under the same name.
std::optional<std::filesystem::path> find_pulled_head(const HubName& name,
                                                      const std::filesystem::path& cache_dir);

struct PullOptions {
  std::filesystem::path cache_dir;
  Access access;
  Progress progress;
  Patience patience = Patience::kLimited;
  std::function<std::string(const UserMessage&)> wording;  // of a warning that names a setting
};

// With kModelOrHead, a repository that has no model gives its MTP head.
enum class Wanted { kModel, kModelOrHead };

// Like `find_pulled`, but downloads, and if need be converts, a model that is not there. An MTP
// head that lies beside the model is downloaded too, unless the model has one inside it.
std::filesystem::path pull(const HubName& name, const PullOptions& options,
                           Wanted wanted = Wanted::kModel);

// The projector that was pulled for `model`, which is a file of that repository.
std::optional<std::filesystem::path> find_pulled_projector(const HubName& name,
                                                           const std::filesystem::path& model,
                                                           const std::filesystem::path& cache_dir);

// Like that, but asks the hub unless it is known that there is none. The model can do without, so
// a failure is only a warning.
std::optional<std::filesystem::path> pull_projector(const HubName& name,
                                                    const std::filesystem::path& model,
                                                    const PullOptions& options);

// What is to be drafted for, and with which kind of drafter.
struct DraftWish {
  std::filesystem::path model;  // empty if it is in no file
  DraftKind kind = DraftKind::kAuto;
};

// A repository's DFlash drafter if that is wished for or is all that it has; else its MTP head if
// that suits the wish; and otherwise its model, as a draft model.
std::optional<std::filesystem::path> find_pulled_draft(const HubName& name, const DraftWish& wish,
                                                       const std::filesystem::path& cache_dir);
std::filesystem::path pull_draft(const HubName& name, const DraftWish& wish,
                                 const PullOptions& options);

}  // namespace ternd::hub
