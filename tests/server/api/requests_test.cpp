#include "server/api/openai/dialect.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/serialize.hpp>
#include <limits>

#include "server/api/request_body.h"
#include "server/api/router.h"
#include "server/base/api_error.h"

namespace ternd::api::openai {
namespace {

using boost::json::serialize;
using testing::ElementsAre;
using testing::Pair;

RequestDefaults defaults() {
  return {.sampling = {.temperature = 0.5, .top_k = 40},
          .template_kwargs = {{"kept", 1}, {"replaced", 1}},
          .vocabulary = 100};
}

CompletionRequest text(const std::string& members) {
  return parse_text_request(Field(parse_body("{" + members + "}")), defaults());
}

CompletionRequest chat(const std::string& messages, const std::string& more = "") {
  const std::string body = R"({"messages": [)" + messages + "]" + more + "}";
  return parse_chat_request(Field(parse_body(body)), defaults());
}

Conversation conversation(const std::string& messages, const std::string& more = "") {
  return std::get<Conversation>(chat(messages, more).input);
}

const std::string kHello = R"({"role": "user", "content": "Hello"})";

TEST(Requests, NullMeansUnset) {
  const CompletionRequest request = chat(kHello, R"(, "temperature": null, "max_tokens": null,
      "n": null, "stop": null, "tools": null, "tool_choice": null, "response_format": null)");
  EXPECT_EQ(request.sampling.temperature, 0.5);
  EXPECT_EQ(request.max_tokens, std::numeric_limits<int>::max());
  EXPECT_EQ(request.choices, 1);
  EXPECT_TRUE(request.stops.empty());
}

TEST(Requests, BiasesAreBoundedOverAllChoices) {
  const auto parse = [](int biases) {
    boost::json::object bias;
    for (int token = 0; token < biases; ++token) bias[std::to_string(token)] = 1;
    const boost::json::value body{
        {"prompt", boost::json::array(8, "a")}, {"n", 128}, {"logit_bias", bias}};
    return parse_text_request(Field(body), {.vocabulary = 5000});
  };
  EXPECT_EQ(parse(4096).sampling.logit_bias.size(), 4096);
  EXPECT_THAT([&] { parse(4097); },
              testing::Throws<ApiError>(testing::Property(&ApiError::param, "logit_bias")));
}

TEST(Requests, SamplingFieldsBeatTheDefaults) {
  const SamplingParams sampling = text(R"("prompt": "a", "temperature": 1, "top_k": -1,
      "top_p": 0.75, "min_p": 0.25, "repetition_penalty": 1.5, "presence_penalty": -1,
      "frequency_penalty": 2, "seed": 18446744073709551615)")
                                      .sampling;
  EXPECT_EQ(sampling.temperature, 1);
  EXPECT_EQ(sampling.top_k, 0);
  EXPECT_EQ(sampling.top_p, 0.75);
  EXPECT_EQ(sampling.min_p, 0.25);
  EXPECT_EQ(sampling.repeat_penalty, 1.5);
  EXPECT_EQ(sampling.presence_penalty, -1);
  EXPECT_EQ(sampling.frequency_penalty, 2);
  EXPECT_EQ(sampling.seed, std::numeric_limits<uint64_t>::max());
}

TEST(Requests, AnUnsetSeedIsRandom) {
  for (const char* members : {R"("prompt": "a")", R"("prompt": "a", "seed": -1)"}) {
    EXPECT_NE(text(members).sampling.seed, text(members).sampling.seed);
  }
}

TEST(Requests, LogitBiasComesAsAnObjectOrAsPairs) {
  EXPECT_THAT(text(R"("prompt": "a", "logit_bias": {"7": 1, "07": -2.5})").sampling.logit_bias,
              ElementsAre(Pair(7, -2.5)));
  EXPECT_THAT(text(R"("prompt": "a", "logit_bias": [[3, false], [9, 4]])").sampling.logit_bias,
              ElementsAre(Pair(3, -std::numeric_limits<float>::infinity()), Pair(9, 4)));
}

TEST(Requests, MaxTokensHasTwoNamesAndNoUpperBound) {
  EXPECT_EQ(chat(kHello, R"(, "max_tokens": 5, "max_completion_tokens": 7.0)").max_tokens, 7);
  EXPECT_EQ(chat(kHello, R"(, "max_tokens": 1e30)").max_tokens, std::numeric_limits<int>::max());
  EXPECT_EQ(text(R"("prompt": "a")").max_tokens, 16);
}

TEST(Requests, APromptIsTextOrTokensOrAListOfThem) {
  const auto prompts = [](const std::string& value) {
    return std::get<std::vector<RawPrompt>>(text(R"("prompt": )" + value).input);
  };
  const RawPrompt letter = "a";
  const RawPrompt tokens = std::vector<Token>{1, 99};
  EXPECT_EQ(prompts(R"("a")"), std::vector{letter});
  EXPECT_EQ(prompts("[1, 99]"), std::vector{tokens});
  EXPECT_EQ(prompts(R"([[1, 99], "a"])"), (std::vector{tokens, letter}));
}

TEST(Messages, PartsAreJoinedAndDeveloperIsSystem) {
  const auto messages = conversation(R"({"role": "developer", "content": [
      {"type": "text", "text": "Be", "cache_control": {}}, {"type": "text", "text": "brief"}]})")
                            .messages;
  EXPECT_EQ(messages[0].role, Role::kSystem);
  EXPECT_EQ(messages[0].content, "Be\nbrief");
}

TEST(Messages, ADocumentOfTextIsReadAsInTheOtherDialects) {
  const auto messages = conversation(R"({"role": "user", "content": [
      {"type": "document", "source": {"type": "text", "data": "notes"}}]})")
                            .messages;
  EXPECT_EQ(messages[0].content, "notes");
}

TEST(Messages, AnImageIsRefusedOnlyInTheNewestUserMessage) {
  const std::string image = R"("content": [{"type": "image_url", "image_url": {"url": "x"}}]})";
  const std::string from_user = R"({"role": "user", )" + image;
  const std::string from_tool = R"({"role": "tool", )" + image;
  const auto messages = conversation(from_user + "," + kHello + "," + from_tool).messages;
  EXPECT_EQ(messages[0].content, "[image omitted]");
  EXPECT_EQ(messages[2].content, "[image omitted]");
  EXPECT_THROW(conversation(from_user + "," + from_tool), ApiError);
}

TEST(Messages, PastArgumentsAlwaysBecomeAnObject) {
  const auto arguments = [](const std::string& value) {
    const auto messages = conversation(R"({"role": "assistant", "content": null, "tool_calls": [
        {"id": "c", "function": {"name": "read", "arguments": )" +
                                       value + "}}]}")
                              .messages;
    return serialize(messages[0].tool_calls.at(0).arguments);
  };
  EXPECT_EQ(arguments(R"("{\"z\": 1, \"a\": 2}")"), R"({"z":1,"a":2})");
  EXPECT_EQ(arguments(R"({"z": 1})"), R"({"z":1})");
  EXPECT_EQ(arguments(R"("")"), "{}");
  EXPECT_EQ(arguments("null"), "{}");
  EXPECT_EQ(arguments(R"("{broken")"), R"({"raw_arguments":"{broken"})");
  EXPECT_EQ(arguments(R"("[1]")"), R"({"raw_arguments":"[1]"})");
}

TEST(Messages, ToolsReachTheTemplateUnlessTheChoiceIsNone) {
  const std::string tools = R"(, "tools": [{"type": "function", "function": {"name": "read"}}])";
  EXPECT_EQ(conversation(kHello, tools).tools.size(), 1);
  EXPECT_TRUE(conversation(kHello, tools + R"(, "tool_choice": "none")").tools.empty());
}

TEST(Messages, ToolChoiceHasSeveralForms) {
  const auto parse = [](const std::string& choice) {
    return chat(kHello, R"(, "tools": [{"function": {"name": "a"}}, {"function": {"name": "b"}}],
                             "tool_choice": )" +
                            choice);
  };
  EXPECT_EQ(parse(R"("auto")").rules.tool_choice, ToolChoice::kAuto);
  EXPECT_EQ(parse(R"("required")").rules.tool_choice, ToolChoice::kRequired);
  EXPECT_EQ(parse(R"({"type": "function", "function": {"name": "b"}})").rules.required_tool, "b");
  EXPECT_THROW(parse(R"({"type": "function", "function": {"name": "c"}})"), ApiError);
  const CompletionRequest narrowed = parse(R"({"type": "allowed_tools", "allowed_tools":
      {"mode": "required", "tools": [{"type": "function", "function": {"name": "b"}}]}})");
  EXPECT_EQ(narrowed.rules.tool_choice, ToolChoice::kRequired);
  EXPECT_EQ(serialize(std::get<Conversation>(narrowed.input).tools),
            R"([{"function":{"name":"b"}}])");
}

TEST(Requests, AReasoningBudgetHasSeveralSpellings) {
  for (const std::string member :
       {R"("thinking_budget_tokens": 7)", R"("thinking_token_budget": 7)",
        R"("thinking": {"type": "enabled", "budget_tokens": 7})",
        R"("reasoning": {"max_tokens": 7})", R"("thinking_budget": 7)"}) {
    EXPECT_EQ(chat(kHello, "," + member).rules.reasoning_budget, 7) << member;
  }
  EXPECT_EQ(chat(kHello).rules.reasoning_budget, std::nullopt);
}

TEST(Requests, AResponseFormatGivesASchema) {
  const auto rules = [](const std::string& format) {
    return chat(kHello, R"(, "response_format": )" + format).rules;
  };
  EXPECT_FALSE(rules(R"({"type": "text"})").schema);
  EXPECT_EQ(serialize(rules(R"({"type": "json_object"})").schema.value()), R"({"type":"object"})");
  const ReplyRules strict =
      rules(R"({"type": "json_schema", "json_schema": {"strict": true, "schema": {"const": 1}}})");
  EXPECT_EQ(serialize(strict.schema.value()), R"({"const":1})");
  EXPECT_TRUE(strict.strict_schema);
}

TEST(Messages, TemplateVariablesAreMergedOverTheDefaults) {
  const std::string kwargs = R"(, "chat_template_kwargs": {"replaced": 2, "kept": null})";
  EXPECT_EQ(serialize(conversation(kHello, kwargs).template_kwargs), R"({"kept":1,"replaced":2})");
}

TEST(Router, Answers503UntilThereIsAModel) {
  const Directory everyone(std::vector<Tenant>{});
  const std::atomic<Service*> no_service = nullptr;
  Router router(Router::Port::kMain, everyone, no_service);
  for (const http::RequestHead& head :
       {http::RequestHead{"GET", "/health"}, http::RequestHead{"POST", "/v1/completions"}}) {
    const auto response = std::get<http::Response>(router.route(head));
    EXPECT_EQ(response.status, 503);
    EXPECT_THAT(response.headers, ElementsAre(Pair("Retry-After", testing::_)));
  }
}

}  // namespace
}  // namespace ternd::api::openai
