#include "server/hub/puller.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/base/atomic_file.h"
#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/commands/convert/architecture.h"
#include "engine/commands/convert/convert.h"
#include "server/hub/local_file.h"

namespace ternd::hub {

namespace fs = std::filesystem;

void Puller::download(const std::vector<RemoteFile>& files) const {
  download_all(files, folder_ / "files", 0);
}

fs::path Puller::convert(const std::vector<RemoteFile>& sources, WeightType type,
                         const std::string& repo) const {
  // The converter names the model after its folder.
  const fs::path source_folder = folder_ / "partial" / "sources" / repo;
  check_architecture(sources, source_folder);
  const int64_t source_bytes = total_size(sources);
  const WeightFormat& format = weight_format(type);
  const int64_t weights = source_bytes / 2;  // nearly all are published in 16 bits
  download_all(sources, source_folder, format.row_bytes(weights));

  spdlog::info("converting to {}", format.name);
  fs::path model = folder_ / "files" / fmt::format("{}-{}.gguf", repo, format.name);
  fs::create_directories(model.parent_path());
  convert_model(source_folder, type, model, [&](double fraction) {
    progress_("converting", static_cast<int64_t>(fraction * static_cast<double>(source_bytes)),
              source_bytes);
  });
  fs::remove_all(source_folder.parent_path());
  return model;
}

// Spares the user gigabytes of weights that could not be converted.
void Puller::check_architecture(const std::vector<RemoteFile>& sources,
                                const fs::path& folder) const {
  const RemoteFile& config = *std::ranges::find(sources, "config.json", &RemoteFile::path);
  download_all({config}, folder, 0);
  gguf::Metadata unused;
  convert::convert_config(convert::Json::read(folder / config.path), unused);
}

// Named after the content, so that a file which has changed on the hub is never resumed.
fs::path Puller::partial_path(const RemoteFile& file) const {
  const std::string checksum = file.sha256 + file.git_sha1;
  if (!checksum.empty()) return folder_ / "partial" / checksum;
  return folder_ / "partial" / fmt::format("{}-{}", file.size, std::hash<std::string>{}(file.path));
}

void Puller::download_all(std::vector<RemoteFile> files, const fs::path& destination,
                          int64_t further_bytes) const {
  std::erase_if(files, [&](const RemoteFile& file) {
    return matches(destination / file.path, file, progress_);
  });
  int64_t needed = total_size(files) + further_bytes;
  for (const RemoteFile& file : files) needed -= size_or_zero(partial_path(file));
  const auto free = static_cast<int64_t>(fs::space(folder_).available);
  if (needed > free) {
    fail("the model needs {} of disk, but {} has {} free; --cache-dir chooses another folder",
         format_size(needed), folder_.string(), format_size(free));
  }
  for (const RemoteFile& file : files) download_one(file, destination / file.path);
}

void Puller::download_one(const RemoteFile& file, const fs::path& destination) const {
  const fs::path partial = partial_path(file);
  const bool resumes = size_or_zero(partial) > 0;
  spdlog::info("{} {} ({})", resumes ? "resuming" : "downloading", file.path,
               format_size(file.size));
  repository_.fetch(file, partial, progress_);
  if (matches(partial, file, progress_)) {
    fs::create_directories(destination.parent_path());
    return publish_file(partial, destination);
  }
  fs::remove(partial);
  if (!resumes) fail("{} arrived damaged: its checksum is not the one listed", file.path);
  download_one(file, destination);  // the fault may have been in what an earlier run left
}

}  // namespace ternd::hub
