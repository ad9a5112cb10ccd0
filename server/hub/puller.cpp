#include "server/hub/puller.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "engine/base/atomic_file.h"
#include "engine/base/error.h"
#include "engine/base/values.h"
#include "engine/commands/convert/architecture.h"
#include "engine/commands/convert/convert.h"
#include "engine/commands/convert/purpose.h"
#include "server/base/files.h"
#include "server/hub/file_choice.h"

namespace ternd::hub {
namespace {

namespace fs = std::filesystem;

// The checksum of `prefix` followed by the file.
std::string hex_digest(const EVP_MD* algorithm, const std::string& prefix, const fs::path& path,
                       const Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!context || !EVP_DigestInit(context.get(), algorithm)) fail("cannot start a checksum");
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());

  const int64_t total = size_or_zero(path);
  std::ifstream file(path, std::ios::binary);
  std::vector<char> block(1 << 20);
  for (int64_t done = 0; done < total;) {
    file.read(block.data(), std::ssize(block));
    if (file.gcount() == 0) fail_system_call("read", path);
    EVP_DigestUpdate(context.get(), block.data(), file.gcount());
    done += file.gcount();
    progress("checking", done, total);
  }

  std::vector<unsigned char> digest(EVP_MD_size(algorithm));
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// Whether the file at `path` has the size of `expected` and, if it has one, the checksum.
bool matches(const fs::path& path, const RemoteFile& expected, const Progress& progress) {
  if (!fs::exists(path) || size_or_zero(path) != expected.size) return false;
  if (!expected.sha256.empty()) {
    return hex_digest(EVP_sha256(), "", path, progress) == expected.sha256;
  }
  if (!expected.git_sha1.empty()) {
    const std::string blob_header = fmt::format("blob {}", expected.size) + '\0';
    return hex_digest(EVP_sha1(), blob_header, path, progress) == expected.git_sha1;
  }
  spdlog::warn("the hub gives no checksum for {}, so only its size is checked", expected.path);
  return true;
}

}  // namespace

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
  const auto show = [&](double fraction) {
    progress_("converting", static_cast<int64_t>(fraction * static_cast<double>(source_bytes)),
              source_bytes);
  };
  convert_model(source_folder, type, model, show);
  if (has_projector(source_folder)) {
    convert_projector(source_folder, converted_projector(repo), show);
  }
  fs::remove_all(source_folder.parent_path());
  return model;
}

// Spares the user gigabytes of weights that could not be converted.
void Puller::check_architecture(const std::vector<RemoteFile>& sources,
                                const fs::path& folder) const {
  std::vector<RemoteFile> small;
  std::ranges::copy_if(sources, std::back_inserter(small), states_architecture);
  download_all(small, folder, 0);
  const auto whole = convert::Json::read(folder / "config.json");
  const convert::Json config = has_projector(folder) ? whole["text_config"] : whole;
  gguf::Metadata unused;
  convert_config(config, read_purpose(folder, config), unused);
}

// A partial file is named after its content, so that a file which has changed on the hub is never
// resumed.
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
