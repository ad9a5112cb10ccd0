#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <mutex>
#include <sstream>
#include <thread>

#include "server/api/anthropic/dialect.h"
#include "server/api/openai/dialect.h"
#include "server/api/request_body.h"
#include "server/api/responses/dialect.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/server/models/fixed_model.h"
#include "tests/support/fake_runner.h"

namespace ternd::api {
namespace {

using anthropic::post_messages;
using openai::post_chat_completions;
using responses::post_responses;
using testing::ElementsAre;

// A service whose first step lasts until `release`.
class HeldEngine : public testing::Test {
 protected:
  void TearDown() override { release(); }

  std::unique_ptr<http::EventStream> open(http::Reply (*route)(const Post&)) {
    const boost::json::value body = parse_body(R"({"stream": true, "max_tokens": 1,
        "max_output_tokens": 1, "input": "a", "messages": [{"role": "user", "content": "a"}]})");
    return std::get<std::unique_ptr<http::EventStream>>(
        route({head_, caller_, Field(body), service_, wake_, held_}));
  }

  void release() {
    std::call_once(released_once_, [this] { release_.set_value(); });
  }

  static std::vector<std::string> event_names(const std::string& bytes) {
    std::vector<std::string> names;
    std::istringstream lines(bytes);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("event: ")) names.push_back(line.substr(line.find(' ') + 1));
    }
    return names;
  }

  std::unique_ptr<Runner> held_runner() {
    auto runner = std::make_unique<test::FakeRunner>(
        RunnerLimits{.pages = 8, .context = 128, .step_tokens = 128, .vocabulary = 400});
    runner->before_step = [released = release_.get_future().share()](const StepPlan&) {
      released.wait();
    };
    return runner;
  }

  std::promise<void> release_;
  std::once_flag released_once_;
  const Tokenizer tokenizer_ = test::chat_tokenizer();
  const ChatTemplate template_{chatml_template(), tokenizer_};
  Engine engine_{held_runner(), {}};
  const ServedModel model_{.name = "held",
                           .tokenizer = tokenizer_,
                           .chat_template = template_,
                           .engine = engine_,
                           .constraints = ConstraintCompiler(tokenizer_)};
  const std::shared_ptr<const ServedModel> held_{std::shared_ptr<void>(), &model_};
  Accounts accounts_{{}, 1, nullptr};
  const std::unique_ptr<ModelRegistry> models_ = test::registry_of(model_);
  Service service_{*models_, accounts_};
  const http::RequestHead head_{};
  const Caller caller_{std::make_shared<Tenant>(Tenant{.name = std::string(kDefaultTenant)})};
  const http::Wake wake_ = [] {};
};

TEST_F(HeldEngine, ChatSendsAnEmptyChunk) {
  const auto stream = open(post_chat_completions);
  EXPECT_EQ(stream->read(), "");
  EXPECT_THAT(stream->keep_alive(), testing::HasSubstr(R"("delta":{"role":"assistant")"));
  EXPECT_THAT(stream->keep_alive(), testing::AllOf(testing::StartsWith("data: {"),
                                                   testing::HasSubstr(R"("delta":{"content":""},)"),
                                                   testing::Not(testing::HasSubstr("assistant"))));
}

TEST_F(HeldEngine, ResponsesRepeatThatTheyAreInProgress) {
  const auto stream = open(post_responses);
  EXPECT_EQ(event_names(stream->keep_alive()).at(0), "response.created");
  EXPECT_THAT(event_names(stream->keep_alive()), ElementsAre("response.in_progress"));
}

TEST_F(HeldEngine, MessagesStartOnceAndPing) {
  const auto stream = open(post_messages);
  EXPECT_THAT(event_names(stream->keep_alive()), ElementsAre("message_start", "ping"));
  EXPECT_EQ(stream->keep_alive(), "event: ping\ndata: {\"type\":\"ping\"}\n\n");
  release();
  std::string rest;
  while (!stream->done()) rest += stream->read();
  EXPECT_THAT(event_names(rest), testing::Not(testing::Contains("message_start")));
  EXPECT_EQ(event_names(rest).back(), "message_stop");
}

TEST_F(HeldEngine, NothingIsSentWhileTheEngineIsStuck) {
  service_.stuck_seconds = 0;
  for (const auto route : {post_chat_completions, post_responses, post_messages}) {
    const auto stream = open(route);
    while (engine_.stats().step_age_seconds == 0) std::this_thread::yield();
    EXPECT_EQ(stream->keep_alive(), "");
  }
}

TEST(StreamFailure, IsInEachDialectsForm) {
  const ApiError error(503, "shutting_down", "Going.");
  EXPECT_EQ(anthropic::make_encoder("m")->failure(error),
            "event: error\ndata: "
            R"({"type":"error","error":{"type":"overloaded_error","message":"Going."}})"
            "\n\n");
  EXPECT_THAT(responses::make_encoder("m", {}, {})->failure(error),
              testing::AllOf(testing::StartsWith("event: response.failed\n"),
                             testing::HasSubstr(R"("status":"failed","error":{"code":)"
                                                R"("server_error","message":"Going."})")));
}

}  // namespace
}  // namespace ternd::api
