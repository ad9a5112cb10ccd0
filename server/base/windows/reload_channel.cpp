#include "server/base/reload_channel.h"

#include <spdlog/spdlog.h>

#include <array>
#include <vector>

#include "engine/base/sha256.h"
#include "engine/base/windows/win32.h"
#include "server/base/reload_answer.h"
#include "server/base/service_folders.h"
#include "server/base/user_folders.h"
#include "server/base/windows/service_host.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kAskerPatienceMs = 1000;

// Each user has a folder of their own, and so has the service.
std::string pipe_name(const fs::path& state_folder) {
  return R"(\\.\pipe\ternd-)" + to_hex(sha256_of(state_folder.string()));
}

// Each asker takes one instance of the pipe.
Descriptor add_pipe_instance(DWORD flags) {
  win32::Security security(win32::rules_for_only(win32::own_sid()));
  return win32::own(CreateNamedPipeA(
      pipe_name(default_state_folder()).c_str(), PIPE_ACCESS_DUPLEX | flags,
      PIPE_TYPE_MESSAGE | PIPE_NOWAIT | PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
      kLongestReloadAnswer, 0, 0, security.attributes()));
}

bool has_asker(const Descriptor& instance) {
  if (ConnectNamedPipe(win32::handle_of(instance), nullptr)) return false;
  return GetLastError() == ERROR_PIPE_CONNECTED || GetLastError() == ERROR_NO_DATA;
}

}  // namespace

struct ReloadChannel::Ends {
  Descriptor listener = add_pipe_instance(FILE_FLAG_FIRST_PIPE_INSTANCE);
  std::vector<Descriptor> askers;
};

// Windows has no SIGHUP, so a server in a console listens too.
ReloadChannel::ReloadChannel() : ends_(std::make_unique<Ends>()) {
  if (ends_->listener.is_open()) return;
  ends_.reset();
  spdlog::warn("`ternd reload` reaches another server; give each its own %STATE_DIRECTORY%");
}

ReloadChannel::~ReloadChannel() = default;

bool ReloadChannel::take_requests() {
  bool was_asked = false;
  while (ends_ && std::ssize(ends_->askers) < kMostReloadAskers && has_asker(ends_->listener)) {
    ends_->askers.push_back(std::exchange(ends_->listener, add_pipe_instance(0)));
    was_asked = true;
  }
  return was_asked;
}

void ReloadChannel::answer(std::string_view fault) {
  if (!ends_) return;
  const std::string message = write_reload_answer(fault);
  for (const Descriptor& asker : ends_->askers) {
    DWORD written = 0;
    WriteFile(win32::handle_of(asker), message.data(), message.size(), &written, nullptr);
  }
  ends_->askers.clear();
}

std::optional<std::string> win32::request_reload_of(const fs::path& state_folder) {
  const std::string name = pipe_name(state_folder);
  Descriptor server;
  // The flags keep whoever made the pipe from acting as this user.
  while (!(server = own(CreateFileA(name.c_str(), GENERIC_READ, 0, nullptr, OPEN_EXISTING,
                                    SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS, nullptr)))
              .is_open()) {
    if (errno == ENOENT) return std::nullopt;
    if (errno == EACCES) fail("only an administrator may reload the service");
    if (GetLastError() != ERROR_PIPE_BUSY) fail_system_call("connect to", name);
    WaitNamedPipeA(name.c_str(), kAskerPatienceMs);
  }
  std::array<char, kLongestReloadAnswer> message{};
  const int64_t length = read_some(server, std::as_writable_bytes(std::span(message)));
  return read_reload_answer(message, length);
}

std::string request_reload() {
  for (const fs::path& folder : {default_state_folder(), service_folders().state}) {
    if (const auto fault = win32::request_reload_of(folder)) return *fault;
  }
  fail("no server of this user's is ready, and nor is the service");
}

}  // namespace ternd
