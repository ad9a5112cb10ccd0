#include "server/hub/pull.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>

#include "engine/convert/architecture.h"
#include "engine/convert/convert.h"
#include "engine/error.h"
#include "engine/io/atomic_file.h"
#include "engine/model/remote_check.h"
#include "server/config/values.h"
#include "server/hub/file_choice.h"
#include "server/hub/local_file.h"
#include "server/hub/repository.h"

namespace ternd::hub {
namespace {

namespace fs = std::filesystem;

fs::path repository_folder(const HubName& name, const fs::path& cache_dir) {
  if (cache_dir.empty()) fail("there is no home folder to download into; pass --cache-dir");
  return cache_dir / "models" / lower_case(name.owner) / lower_case(name.repo);
}

fs::path ref_path(const fs::path& folder, const std::string& quant) {
  return folder / "refs" / (quant.empty() ? "@default" : lower_case(quant));
}

std::optional<fs::path> read_ref(const fs::path& folder, const std::string& quant) {
  std::ifstream ref(ref_path(folder, quant));
  std::string line;
  if (!std::getline(ref, line) || !fs::is_regular_file(folder / "files" / line)) return {};
  return folder / "files" / line;
}

void write_ref(const fs::path& folder, const std::string& quant, const fs::path& model) {
  const std::string line = model.lexically_relative(folder / "files").string() + '\n';
  fs::create_directories(folder / "refs");
  AtomicFile ref(ref_path(folder, quant));
  ref.write(std::as_bytes(std::span(line)));
  ref.commit();
}

int64_t total_size(const std::vector<RemoteFile>& files) {
  int64_t bytes = 0;
  for (const RemoteFile& file : files) bytes += file.size;
  return bytes;
}

// Fills one repository's folder. The caller holds its lock.
class Puller {
 public:
  Puller(const Repository& repository, const fs::path& folder, const Progress& progress)
      : repository_(repository), folder_(folder), progress_(progress) {}

  fs::path download(const std::vector<RemoteFile>& parts) const {
    download_all(parts, folder_ / "files", 0);
    return folder_ / "files" / parts.front().path;
  }

  fs::path convert(const std::vector<RemoteFile>& sources, WeightType type,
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

 private:
  // Spares the user gigabytes of weights that could not be converted.
  void check_architecture(const std::vector<RemoteFile>& sources, const fs::path& folder) const {
    const RemoteFile& config = *std::ranges::find(sources, "config.json", &RemoteFile::path);
    download_all({config}, folder, 0);
    gguf::Metadata unused;
    convert::convert_config(convert::Json::read(folder / config.path), unused);
  }

  // Named after the content, so that a file which has changed on the hub is never resumed.
  fs::path partial_path(const RemoteFile& file) const {
    const std::string checksum = file.sha256 + file.git_sha1;
    if (!checksum.empty()) return folder_ / "partial" / checksum;
    return folder_ / "partial" /
           fmt::format("{}-{}", file.size, std::hash<std::string>{}(file.path));
  }

  void download_all(std::vector<RemoteFile> files, const fs::path& destination,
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

  void download_one(const RemoteFile& file, const fs::path& destination) const {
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

  const Repository& repository_;
  const fs::path& folder_;
  const Progress& progress_;
};

// Spares the user gigabytes of weights that could not be run.
void check_headers(const Repository& repository, const std::vector<RemoteFile>& files) {
  std::vector<RemotePart> parts;
  for (const RemoteFile& file : files) {
    const auto read = [&](int64_t begin, int64_t end) { return repository.read(file, begin, end); };
    parts.push_back({file.path, file.size, read});
  }
  check_remote_model(parts);
}

fs::path install(const HubName& name, const Repository& repository, const FileChoice& choice,
                 const fs::path& folder, const Progress& progress) {
  if (!choice.convert_to && !read_ref(folder, choice.quant))
    check_headers(repository, choice.files);
  std::error_code error;
  fs::create_directories(folder / "partial", error);
  if (error) fail("cannot create {}: {}", folder.string(), error.message());
  const Descriptor lock = lock_file(folder / "lock");

  std::optional<fs::path> model = read_ref(folder, choice.quant);
  if (!model) {
    const Puller puller(repository, folder, progress);
    model = choice.convert_to ? puller.convert(choice.files, *choice.convert_to, name.repo)
                              : puller.download(choice.files);
    write_ref(folder, choice.quant, *model);
  }
  if (name.quant.empty()) write_ref(folder, "", *model);
  return *model;
}

// For a name with no quant, whose model was pulled under a name with one.
std::optional<fs::path> find_any_default(const fs::path& folder) {
  for (const char* quant : kDefaultQuants) {
    if (auto model = read_ref(folder, quant)) return model;
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> find_pulled(const HubName& name, const fs::path& cache_dir) {
  return read_ref(repository_folder(name, cache_dir), name.quant);
}

fs::path pull(const HubName& name, const fs::path& cache_dir, const Progress& progress) {
  if (const auto model = find_pulled(name, cache_dir)) return *model;
  const fs::path folder = repository_folder(name, cache_dir);
  const Repository repository(name.repository());
  std::vector<RemoteFile> listing;
  try {
    listing = repository.list();
  } catch (const Error& error) {
    const auto model = name.quant.empty() ? find_any_default(folder) : std::nullopt;
    if (!model) throw;
    spdlog::warn("{}; using {}", error.what(), model->string());
    return *model;
  }
  return install(name, repository, choose_files(name, listing), folder, progress);
}

}  // namespace ternd::hub
