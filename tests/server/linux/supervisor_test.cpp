#include "server/cli/supervisor.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "kernels/check.h"
#include "server/tenants/accounts.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/http/client.h"
#include "tests/server/models/fixed_model.h"
#include "tests/support/fake_runner.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

using test::Client;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Stands for systemd while it lives.
class NotifySocket {
 public:
  NotifySocket() {
    sockaddr_un address{.sun_family = AF_UNIX};
    (folder_ / "notify").string().copy(address.sun_path, sizeof address.sun_path - 1);
    TERND_CHECK(bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
    setenv("WATCHDOG_USEC", "80000", 1);
  }
  ~NotifySocket() {
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    close(socket_);
  }

  // All that has arrived, a message on each line.
  std::string take() const {
    std::string text;
    char buffer[1024];
    for (ssize_t count = 0; (count = recv(socket_, buffer, sizeof buffer, MSG_DONTWAIT)) > 0;) {
      text.append(buffer, count) += '\n';
    }
    return text;
  }

  void await(std::string_view marker) const {
    std::string text;
    while (text.find(marker) == std::string::npos) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      text += take();
    }
  }

 private:
  test::TemporaryFolder folder_;
  int socket_ = socket(AF_UNIX, SOCK_DGRAM, 0);
};

// A server whose steps wait for `release`, and then work or throw.
class SupervisorTest : public testing::Test {
 protected:
  void TearDown() override {
    release();
    stop_ = true;
  }

  void start(const ServerOptions& options) {
    options_ = options;
    options_.port = 0;
    server_.emplace(options_, accounts_).serve(*models_);
    outcome_ = std::async(std::launch::async, [this] {
      const auto wait = [this](std::chrono::milliseconds) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        ++turns_;
        return stop_ ? Signal::kStop : Signal::kNone;
      };
      return Supervisor(*server_, options_, *models_, manager_, [] { return "serving"; })
          .run({.wait = wait});
    });
  }

  Client complete(bool stream) const {
    const std::string body = fmt::format(R"({{"prompt": "a", "stream": {}}})", stream);
    return {server_->port(),
            fmt::format("POST /completions HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}", body.size(),
                        body)};
  }

  std::string health() const {
    return Client(server_->port(), "GET /health HTTP/1.0\r\n\r\n").read();
  }

  void await_sequences(int count) const {
    for (EngineStats stats; stats.running == 0 || stats.running + stats.waiting < count;) {
      std::this_thread::yield();
      stats = engine_.stats();
    }
  }

  void release() {
    released_ = true;
    released_.notify_all();
    clock_hangs_ = false;
    clock_hangs_.notify_all();
  }

  std::unique_ptr<Runner> gated_runner() {
    auto runner = std::make_unique<test::FakeRunner>(
        RunnerLimits{.pages = 8, .context = 128, .step_tokens = 128, .vocabulary = 256});
    runner->before_step = [this](const StepPlan&) {
      released_.wait(false);
      if (throws_) throw std::runtime_error("an illegal memory access");
    };
    return runner;
  }

  std::atomic<bool> released_ = false;
  std::atomic<bool> throws_ = false;
  std::atomic<bool> stop_ = false;
  std::atomic<int> turns_ = 0;
  NotifySocket systemd_;
  ServiceManager manager_;
  const Tokenizer tokenizer_ = test::chat_tokenizer();
  const ChatTemplate template_{chatml_template(), tokenizer_};
  const std::shared_ptr<EngineThread> thread_ = start_engine_thread();
  Engine engine_{gated_runner(), {}, thread_};
  const ServedModel model_{.name = "gated",
                           .tokenizer = tokenizer_,
                           .chat_template = template_,
                           .engine = engine_,
                           .constraints = ConstraintCompiler(tokenizer_)};
  const std::unique_ptr<ModelRegistry> models_ = test::registry_of(model_);
  const test::TemporaryFolder state_;
  // The network thread reads the clock when it checks a request's limits.
  std::atomic<bool> clock_hangs_ = false;
  Accounts accounts_{{}, 1, std::make_unique<Ledger>(state_.path()), [this] {
                       clock_hangs_.wait(true);
                       return unix_seconds();
                     }};
  ServerOptions options_;
  std::optional<Server> server_;
  std::future<std::optional<std::string>> outcome_;
};

TEST_F(SupervisorTest, AFailedEngineEndsEachRequestWithAnErrorAndThenTheServer) {
  start({});
  const Client whole = complete(false);
  const Client streamed = complete(true);
  await_sequences(2);
  throws_ = true;
  release();
  EXPECT_EQ(outcome_.get(), "an illegal memory access");
  EXPECT_THAT(health(), AllOf(StartsWith("HTTP/1.0 503"), HasSubstr("engine_failed")));
  server_.reset();
  EXPECT_THAT(whole.read(), AllOf(StartsWith("HTTP/1.0 503"), HasSubstr("engine_failed")));
  EXPECT_THAT(streamed.read(), AllOf(HasSubstr("engine_failed"), Not(HasSubstr("[DONE]"))));
  EXPECT_THAT(systemd_.take(), HasSubstr("STOPPING=1"));
  Database ledger(accounts_.ledger->path(), Database::Mode::kRead);
  while (ledger.query("SELECT id FROM requests").size() < 2) std::this_thread::yield();
  EXPECT_EQ(ledger.query("SELECT id FROM requests WHERE outcome = 'failed'").size(), 2);
}

TEST_F(SupervisorTest, AStuckEngineFailsItsHealthAndStarvesTheWatchdogUntilItMoves) {
  start({.stuck_seconds = 0.5});
  systemd_.await("WATCHDOG=1");
  const Client client = complete(false);
  await_sequences(1);
  while (engine_.stats().step_age_seconds < 0.5) systemd_.take();
  for (const int later = turns_ + 2; turns_ < later;) systemd_.take();
  systemd_.take();
  EXPECT_THAT(health(), AllOf(StartsWith("HTTP/1.0 503"), HasSubstr("engine_stuck")));
  for (const int later = turns_ + 3; turns_ < later;) std::this_thread::yield();
  EXPECT_EQ(systemd_.take(), "");

  release();
  systemd_.await("WATCHDOG=1");
  EXPECT_THAT(client.read(), StartsWith("HTTP/1.0 200"));
  while (!health().starts_with("HTTP/1.0 200")) systemd_.take();
}

TEST_F(SupervisorTest, AStuckNetworkThreadStarvesTheWatchdogUntilItMoves) {
  start({.stuck_seconds = 0.5});
  systemd_.await("WATCHDOG=1");
  clock_hangs_ = true;
  const Client client = complete(false);
  systemd_.await("STATUS=the network thread is stuck");
  systemd_.take();
  for (const int later = turns_ + 3; turns_ < later;) std::this_thread::yield();
  EXPECT_THAT(systemd_.take(), Not(HasSubstr("WATCHDOG")));

  release();
  systemd_.await("WATCHDOG=1");
  EXPECT_THAT(client.read(), StartsWith("HTTP/1.0 200"));
  stop_ = true;
  systemd_.await("STOPPING=1");
}

// Its client gives up, and the idle model begins to unload, which waits for the same step.
TEST_F(SupervisorTest, AStuckStepCountsEvenIfNoModelIsLoadedAnyMore) {
  const Generation generation = engine_.submit({.prompt = {1}});
  while (engine_.stats().step_age_seconds == 0) std::this_thread::yield();
  const double step_age = engine_.stats().step_age_seconds;
  EXPECT_GE(ModelRegistry(thread_).health().silent_seconds, step_age);
}

TEST_F(SupervisorTest, ADrainDoesNotWaitForAStuckEngine) {
  start({.drain_seconds = 86400, .stuck_seconds = 0.3});
  const Client client = complete(false);
  await_sequences(1);
  stop_ = true;
  EXPECT_EQ(outcome_.get(), std::nullopt);
  EXPECT_THAT(client.read(), AllOf(StartsWith("HTTP/1.0 503"), HasSubstr("shutting_down")));
}

TEST(TeardownDeathTest, ThatHangsIsCutShortWithTheStatusGiven) {
  const auto hang = [] {
    exit_within(std::chrono::seconds(1), 7);
    std::this_thread::sleep_for(test::kPatience);
  };
  EXPECT_EXIT(hang(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace ternd
