#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <mutex>
#include <thread>

#include "engine/base/error.h"
#include "server/api/server.h"
#include "server/models/model_registry.h"
#include "server/tenants/accounts.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/http/client.h"
#include "tests/support/fake_runner.h"

namespace ternd::api {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// A server with one model on demand, whose load lasts until `end_load`.
class HeldLoad : public testing::Test {
 protected:
  static constexpr std::string_view kKeepAlive = "2\r\n:\n\r\n";  // as a chunk

  HeldLoad() {
    const auto load = [this, succeeds = outcome_.get_future().share()](const std::stop_token&) {
      if (!succeeds.get()) fail("the disk has gone");
      return ModelHandle(std::shared_ptr<void>(), &model_);
    };
    const ModelSource source{
        .name = "slow", .offer = {.is_on_demand = true}, .facts = ModelFacts(), .load = load};
    models_.configure({.models = {source}});
    server_.serve(models_);
  }

  void TearDown() override { end_load(false); }

  void end_load(bool succeeds) {
    std::call_once(load_ended_, [&] { outcome_.set_value(succeeds); });
  }

  test::Client ask(std::string_view path, bool stream, int max_tokens = 1) {
    const std::string body = fmt::format(R"({{"model": "slow", "stream": {}, "max_tokens": {},
        "input": "a", "messages": [{{"role": "user", "content": "a"}}]}})",
                                         stream, max_tokens);
    return {server_.port(),
            fmt::format("POST {} HTTP/1.1\r\nConnection: close\r\nx-request-id: mine\r\n"
                        "Content-Length: {}\r\n\r\n{}",
                        path, body.size(), body)};
  }

  std::string exchange(std::string_view line) {
    return test::Client(server_.port(), fmt::format("{} HTTP/1.0\r\n\r\n", line)).read();
  }

  void await_listing(bool is_listed) {
    while ((exchange("GET /v1/requests").find(R"("state":"loading")") != std::string::npos) !=
           is_listed) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  std::promise<bool> outcome_;
  std::once_flag load_ended_;
  const Tokenizer tokenizer_ = test::chat_tokenizer();
  const ChatTemplate template_{chatml_template(), tokenizer_};
  Engine engine_{
      std::make_unique<test::FakeRunner>(RunnerLimits{
          .pages = 8, .context = 128, .step_tokens = 128, .vocabulary = tokenizer_.size()}),
      {}};
  const ServedModel model_{.name = "slow",
                           .tokenizer = tokenizer_,
                           .chat_template = template_,
                           .engine = engine_,
                           .constraints = ConstraintCompiler(tokenizer_)};
  Accounts accounts_{{}, 1, nullptr};
  ModelRegistry models_;
  Server server_{{.port = 0, .http_limits = {.silence = std::chrono::milliseconds(20)}}, accounts_};
};

TEST_F(HeldLoad, AStreamIsKeptAliveAndThenServedUnderOneHeader) {
  const test::Client client = ask("/v1/chat/completions", true);
  EXPECT_THAT(client.read(fmt::format("{0}{0}", kKeepAlive)),
              testing::AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("text/event-stream")));
  end_load(true);
  EXPECT_THAT(client.read(), testing::AllOf(testing::Not(HasSubstr("HTTP/1.1")),
                                            testing::EndsWith("data: [DONE]\n\n\r\n0\r\n\r\n")));
}

TEST_F(HeldLoad, AFailedLoadGivesItsCauseInEachForm) {
  const test::Client whole = ask("/v1/chat/completions", false);
  await_listing(true);
  const test::Client messages = ask("/v1/messages", true);
  const test::Client responses = ask("/v1/responses", true);
  EXPECT_THAT(messages.read(kKeepAlive), HasSubstr("\nrequest-id: mine"));
  responses.read(kKeepAlive);
  end_load(false);
  const auto cause = HasSubstr("the disk has gone");
  EXPECT_THAT(whole.read(), testing::AllOf(StartsWith("HTTP/1.1 503"), cause));
  EXPECT_THAT(messages.read(), testing::AllOf(HasSubstr("event: error\n"), cause));
  EXPECT_THAT(responses.read(), testing::AllOf(HasSubstr("event: response.failed\n"), cause));
}

TEST_F(HeldLoad, AFieldThatIsRefusedAfterAKeepAliveEndsTheStream) {
  const test::Client client = ask("/v1/chat/completions", true, -5);
  client.read(kKeepAlive);
  end_load(true);
  EXPECT_THAT(client.read(), testing::AllOf(HasSubstr(R"(data: {"error":{"message":"'max_tokens')"),
                                            testing::EndsWith("\r\n0\r\n\r\n")));
}

TEST_F(HeldLoad, AWaitingRequestCanBeCancelledAndSoCanLeave) {
  const test::Client client = ask("/v1/chat/completions", false);
  await_listing(true);
  EXPECT_THAT(exchange("DELETE /v1/requests/mine"), StartsWith("HTTP/1.0 200"));
  EXPECT_THAT(client.read(), StartsWith("HTTP/1.1 410"));

  ask("/v1/chat/completions", true).read(kKeepAlive);
  await_listing(false);
}

TEST_F(HeldLoad, AShutdownEndsTheWait) {
  const test::Client client = ask("/v1/chat/completions", false);
  await_listing(true);
  server_.stop_admission();
  server_.abort_requests();
  EXPECT_THAT(client.read(), HasSubstr("shutting_down"));
}

}  // namespace
}  // namespace ternd::api
