#include "server/http/listener.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <list>
#include <optional>

#include "engine/error.h"
#include "kernels/check.h"

namespace ternd::http {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

constexpr auto kPatience = 60s;

class Client {
 public:
  Client(int port, std::string_view request) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval timeout{.tv_sec = kPatience.count()};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    TERND_CHECK(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    TERND_CHECK(send(socket_, request.data(), request.size(), 0) == std::ssize(request));
  }
  ~Client() { close(socket_); }
  Client(const Client&) = delete;

  // Up to `marker` at least, or with none to the end of the connection.
  std::string read(std::string_view marker = {}) const {
    std::string text;
    while (marker.empty() || text.find(marker) == std::string::npos) {
      char buffer[4096];
      const ssize_t count = recv(socket_, buffer, sizeof buffer, 0);
      EXPECT_GE(count, 0);
      if (count <= 0) break;
      text.append(buffer, count);
    }
    return text;
  }

 private:
  int socket_;
};

// /silent and /flood stream for ever, /block occupies a worker, and /quick needs none.
class FakeHandler : public Handler {
 public:
  std::variant<Response, BodyHandler> route(const RequestHead& head) override {
    if (head.path == "/quick") return Response{.body = "quick"};
    return [this, path = head.path](std::string_view, const Wake&) -> Reply {
      if (path != "/block") return std::make_unique<Stream>(*this, path == "/flood" ? 1 << 16 : 0);
      unblocked_.wait();
      return Response{.body = "unblocked"};
    };
  }

  Response refuse(int status, std::string_view reason, const RequestHead& /*head*/) override {
    return {.status = status, .body = std::string(reason)};
  }

  bool stream_is_destroyed_within(std::chrono::seconds time) {
    return destroyed_.get_future().wait_for(time) == std::future_status::ready;
  }

  size_t streamed_bytes() const { return streamed_bytes_; }
  void unblock() { unblock_.set_value(); }

 private:
  class Stream : public EventStream {
   public:
    Stream(FakeHandler& owner, size_t size) : owner_(owner), size_(size) {}
    ~Stream() override { owner_.destroyed_.set_value(); }

    std::string read() override {
      owner_.streamed_bytes_ += size_;
      return std::string(size_, 'x');
    }
    bool done() const override { return false; }
    std::string keep_alive() override { return "ping"; }

   private:
    FakeHandler& owner_;
    size_t size_;
  };

  std::promise<void> destroyed_;
  std::promise<void> unblock_;
  std::shared_future<void> unblocked_ = unblock_.get_future();
  std::atomic<size_t> streamed_bytes_ = 0;
};

class ListenerTest : public testing::Test {
 protected:
  int listen(const Limits& limits = {}) {
    return listener_.emplace("127.0.0.1", 0, limits, handler_).port();
  }

  FakeHandler handler_;
  std::optional<Listener> listener_;
};

TEST_F(ListenerTest, AStalledRequestGets408AndAnIdleConnectionJustCloses) {
  const int port = listen({.read_timeout = 500ms});
  const Client idle(port, "");
  const Client in_header(port, "POST /silent HTTP/1.1\r\nContent-");
  const Client in_body(port, "POST /silent HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf");
  EXPECT_EQ(idle.read(), "");
  EXPECT_THAT(in_header.read(), StartsWith("HTTP/1.1 408"));
  EXPECT_THAT(in_body.read(), StartsWith("HTTP/1.1 408"));
}

TEST_F(ListenerTest, ASilentStreamIsKeptAlivePastTheReadTimeout) {
  const int port = listen({.read_timeout = 500ms, .silence = 300ms});
  const Client client(port, "POST /silent HTTP/1.1\r\n\r\n");
  const std::string pings = "4\r\nping\r\n4\r\nping\r\n4\r\nping\r\n";
  EXPECT_THAT(client.read(pings), HasSubstr(pings));
}

TEST_F(ListenerTest, ADisconnectDestroysAStreamThatHasNothingToWrite) {
  Client(listen({.silence = 1h}), "POST /silent HTTP/1.1\r\n\r\n").read("\r\n\r\n");
  EXPECT_TRUE(handler_.stream_is_destroyed_within(kPatience));
}

TEST_F(ListenerTest, AStreamIsReadNoFasterThanItsClientReads) {
  const Client client(listen({.write_timeout = 500ms}), "POST /flood HTTP/1.1\r\n\r\n");
  ASSERT_TRUE(handler_.stream_is_destroyed_within(kPatience));
  EXPECT_LT(handler_.streamed_bytes(), 64 << 20);  // more than the kernel buffers
}

TEST_F(ListenerTest, QuickRoutesAnswerWhileEveryWorkerIsBusy) {
  const int port = listen();
  std::list<Client> blocked;
  for (int i = 0; i < 16; ++i) blocked.emplace_back(port, "POST /block HTTP/1.0\r\n\r\n");
  EXPECT_THAT(Client(port, "GET /quick HTTP/1.0\r\n\r\n").read(), HasSubstr("quick"));
  handler_.unblock();
  for (const Client& client : blocked) EXPECT_THAT(client.read(), HasSubstr("unblocked"));
}

TEST_F(ListenerTest, DestructionEndsOpenStreams) {
  const Client client(listen(), "POST /silent HTTP/1.1\r\n\r\n");
  client.read("\r\n\r\n");
  listener_.reset();
  EXPECT_TRUE(handler_.stream_is_destroyed_within(0s));
  EXPECT_EQ(client.read(), "");
}

TEST_F(ListenerTest, APortInUseIsAnError) {
  EXPECT_THROW(Listener("127.0.0.1", listen(), {}, handler_), Error);
}

}  // namespace
}  // namespace ternd::http
