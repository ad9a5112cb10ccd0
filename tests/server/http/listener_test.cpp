#include "server/http/listener.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <list>
#include <optional>
#include <thread>

#include "engine/base/error.h"
#include "tests/server/http/client.h"

namespace ternd::http {
namespace {

using namespace std::chrono_literals;
using test::Client;
using test::kPatience;
using testing::HasSubstr;
using testing::StartsWith;

// /silent and /flood stream for ever, /block occupies a worker, /work needs one briefly, and /quick
// needs none. /until-gone occupies one until its client has left. The query is the owner.
class FakeHandler : public Handler {
 public:
  std::variant<Response, BodyHandler> route(const RequestHead& head) override {
    if (head.path == "/quick") return Response{.body = "quick"};
    const auto run = [this, path = head.path](std::string_view, const Wake&,
                                              const std::stop_token& gone) -> Reply {
      if (path == "/work") return Response{.body = "worked"};
      if (path == "/until-gone") {
        awaits_leaving_ = true;
        while (!gone.stop_requested()) std::this_thread::sleep_for(1ms);
        return std::make_unique<Stream>(*this, 0);
      }
      if (path != "/block") return std::make_unique<Stream>(*this, path == "/flood" ? 1 << 16 : 0);
      unblocked_.wait();
      return Response{.body = "unblocked"};
    };
    return BodyHandler{head.query, run};
  }

  Response refuse(const Refusal& refusal, const RequestHead& /*head*/) override {
    return {.status = refusal.status, .body = refusal.reason};
  }

  bool stream_is_destroyed_within(std::chrono::seconds time) {
    return destroyed_.get_future().wait_for(time) == std::future_status::ready;
  }

  size_t streamed_bytes() const { return streamed_bytes_; }
  bool awaits_leaving() const { return awaits_leaving_; }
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
  std::atomic<bool> awaits_leaving_ = false;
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
  const int port = listen({.header_timeout = 500ms, .body_timeout = 500ms});
  const Client idle(port, "");
  const Client in_header(port, "POST /silent HTTP/1.1\r\nContent-");
  const Client in_body(port, "POST /silent HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf");
  EXPECT_EQ(idle.read(), "");
  EXPECT_THAT(in_header.read(), StartsWith("HTTP/1.1 408"));
  EXPECT_THAT(in_body.read(), StartsWith("HTTP/1.1 408"));
}

TEST_F(ListenerTest, ASilentStreamIsKeptAlivePastTheReadTimeout) {
  const int port = listen({.header_timeout = 500ms, .body_timeout = 500ms, .silence = 300ms});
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

TEST_F(ListenerTest, QuickRoutesAndOtherOwnersAreServedWhileOneOwnerTakesAllThatItCan) {
  const int port = listen();
  std::list<Client> blocked;
  for (int i = 0; i < 16; ++i) blocked.emplace_back(port, "POST /block?a HTTP/1.0\r\n\r\n");
  while (listener_->open_requests() < 16) std::this_thread::yield();
  EXPECT_THAT(Client(port, "POST /work?b HTTP/1.0\r\n\r\n").read(), HasSubstr("worked"));
  EXPECT_THAT(Client(port, "GET /quick HTTP/1.0\r\n\r\n").read(), HasSubstr("quick"));
  handler_.unblock();
  for (const Client& client : blocked) EXPECT_THAT(client.read(), HasSubstr("unblocked"));
}

TEST_F(ListenerTest, ANewOwnerIsServedWhileSeveralTakeAllThatTheyCan) {
  const int port = listen();
  std::list<Client> blocked;
  for (int i = 0; i < 32; ++i) {
    blocked.emplace_back(port, fmt::format("POST /block?{} HTTP/1.0\r\n\r\n", i % 8));
  }
  while (listener_->open_requests() < 32) std::this_thread::yield();
  EXPECT_THAT(Client(port, "POST /work?new HTTP/1.0\r\n\r\n").read(), HasSubstr("worked"));
  handler_.unblock();
  for (const Client& client : blocked) EXPECT_THAT(client.read(), HasSubstr("unblocked"));
}

TEST_F(ListenerTest, AWorkerIsToldThatItsClientHasGone) {
  std::optional<Client> client(std::in_place, listen(), "POST /until-gone HTTP/1.1\r\n\r\n");
  while (!handler_.awaits_leaving()) std::this_thread::yield();
  client.reset();
  EXPECT_TRUE(handler_.stream_is_destroyed_within(kPatience));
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
