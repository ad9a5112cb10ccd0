#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "kernels/weight_format.h"
#include "server/hub/repository.h"

namespace ternd::hub {

// Fills files/ in one repository's folder. The caller holds its lock.
class Puller {
 public:
  Puller(const Repository& repository, const std::filesystem::path& folder,
         const Progress& progress)
      : repository_(repository), folder_(folder), progress_(progress) {}

  void download(const std::vector<RemoteFile>& files) const;

  // Gives the GGUF's path. A vision model's projector goes to `converted_projector`.
  std::filesystem::path convert(const std::vector<RemoteFile>& sources, WeightType type,
                                const std::string& repo) const;
  std::filesystem::path converted_projector(const std::string& repo) const {
    return folder_ / "files" / ("mmproj-" + repo + "-F16.gguf");
  }

 private:
  void check_architecture(const std::vector<RemoteFile>& sources,
                          const std::filesystem::path& folder) const;
  std::filesystem::path partial_path(const RemoteFile& file) const;
  void download_all(std::vector<RemoteFile> files, const std::filesystem::path& destination,
                    int64_t further_bytes) const;
  void download_one(const RemoteFile& file, const std::filesystem::path& destination) const;

  const Repository& repository_;
  const std::filesystem::path& folder_;
  const Progress& progress_;
};

}  // namespace ternd::hub
