#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "server/hub/access.h"
#include "server/hub/http_get.h"
#include "server/hub/remote_file.h"
#include "server/hub/retry.h"

namespace ternd::hub {

// The main branch of a repository on huggingface.co, or on the hub that HF_ENDPOINT names.
// Transient failures are retried; all others throw an Error that explains them.
class Repository {
 public:
  Repository(std::string name, const Access& access, Retrier retrier);

  std::vector<RemoteFile> list() const;

  // Gives exactly the bytes of `file` from `begin` up to `end`.
  std::string read(const RemoteFile& file, int64_t begin, int64_t end) const;

  // Adds to `partial` what it lacks of `file`. The content is not checked.
  void fetch(const RemoteFile& file, const std::filesystem::path& partial,
             const Progress& progress) const;

 private:
  GetReply get(const std::string& route, const ByteRange& range,
               decltype(GetRequest::on_data) on_data) const;
  void fetch_once(const RemoteFile& file, const std::filesystem::path& partial,
                  const Progress& progress) const;
  std::string route_of(const RemoteFile& file) const;
  [[noreturn]] void explain(const GetReply& reply) const;

  std::string name_;
  Retrier retrier_;
  std::string endpoint_;
  std::string token_;
  bool is_offline_;
  std::chrono::seconds stall_limit_;
};

}  // namespace ternd::hub
