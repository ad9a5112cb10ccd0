#include "server/base/reload_channel.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <vector>

#include "engine/base/file_lock.h"
#include "engine/base/values.h"
#include "server/base/reload_answer.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr int kChannelType = SOCK_SEQPACKET | SOCK_CLOEXEC;

std::optional<fs::path> runtime_folder() {
  const auto folders = environment_variable("RUNTIME_DIRECTORY");
  if (!folders) return std::nullopt;
  return folders->substr(0, folders->find(':'));  // systemd may list several
}

// `call` is bind or connect.
bool attach_socket(decltype(&connect) call, const Descriptor& socket, const fs::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path) fail("{} is too long", path.string());
  path.native().copy(address.sun_path, sizeof address.sun_path);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

struct ReloadChannel::Ends {
  explicit Ends(const fs::path& folder) : path(folder / "reload") {
    constexpr int kOwnerOnly = 0600;
    const fs::path lock_path = folder / "reload.lock";
    lock = open_or_create(lock_path, kOwnerOnly);
    if (!try_lock_file(lock, lock_path)) fail("another server listens on {}", path.string());
    if (std::error_code ignored; fs::is_socket(path, ignored)) unlink(path.c_str());
    if (!attach_socket(bind, listener, path) || chmod(path.c_str(), kOwnerOnly) != 0 ||
        listen(listener.get(), kMostReloadAskers) != 0) {
      fail_system_call("listen on", path);
    }
  }
  ~Ends() { unlink(path.c_str()); }

  const fs::path path;
  Descriptor lock;
  const Descriptor listener{socket(AF_UNIX, kChannelType | SOCK_NONBLOCK, 0)};
  std::vector<Descriptor> askers;
};

ReloadChannel::ReloadChannel() {
  try {
    if (const auto folder = runtime_folder()) ends_ = std::make_unique<Ends>(*folder);
  } catch (const Error& error) {
    spdlog::warn("only SIGHUP can reload this server: {}", printable(error.what()));
  }
}

ReloadChannel::~ReloadChannel() = default;

bool ReloadChannel::take_requests() {
  bool was_asked = false;
  while (ends_ && std::ssize(ends_->askers) < kMostReloadAskers) {
    Descriptor asker(accept4(ends_->listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!asker.is_open()) break;
    ends_->askers.push_back(std::move(asker));
    was_asked = true;
  }
  return was_asked;
}

void ReloadChannel::answer(std::string_view fault) {
  if (!ends_) return;
  const std::string packet = write_reload_answer(fault);
  for (const Descriptor& asker : ends_->askers) {
    send(asker.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
  ends_->askers.clear();
}

std::string request_reload() {
  const fs::path path = runtime_folder().value_or("/run/ternd") / "reload";
  const Descriptor server(socket(AF_UNIX, kChannelType, 0));
  if (!attach_socket(connect, server, path)) {
    if (errno == EACCES) fail("only root and the service's user may open {}", path.string());
    if (errno != ENOENT && errno != ECONNREFUSED) fail_system_call("connect to", path);
    fail("no server listens on {}; send SIGHUP to one that is not the service", path.string());
  }
  std::array<char, kLongestReloadAnswer> packet{};
  const ssize_t length = recv(server.get(), packet.data(), packet.size(), 0);
  return read_reload_answer(packet, length);
}

}  // namespace ternd
