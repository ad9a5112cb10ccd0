#include "server/api/choice_decoder.h"

#include <gtest/gtest.h>

#include <boost/json/parse.hpp>

#include "tests/support/tiny_vocabulary.h"

namespace ternd::api {
namespace {

constexpr Token kCallStart = 509;
constexpr Token kStartOfTurn = 510;
constexpr Token kEndOfTurn = 511;

class ChoiceDecoderTest : public testing::Test {
 protected:
  static gguf::Metadata vocabulary() {
    gguf::Metadata metadata;
    test::add_tiny_vocabulary(metadata, 512);
    std::vector<std::string> tokens = *metadata.strings("tokenizer.ggml.tokens");
    tokens[kCallStart] = "<tool_call>";  // a control token
    metadata.set("tokenizer.ggml.tokens", std::move(tokens));
    return metadata;
  }

  // One token for each byte.
  static GenerationUpdate update_of(std::string_view bytes) {
    GenerationUpdate update;
    for (const char byte : bytes) update.tokens.push_back({static_cast<unsigned char>(byte)});
    return update;
  }

  std::string text() const {
    std::string joined;
    for (const Event& event : events_) joined += event.text;
    return joined;
  }

  void offer_a_tool() {
    prompt_.format.calls = tagged_json_form();
    prompt_.tools = ToolCatalog(boost::json::parse(R"([{"function": {"name": "f"}}])").as_array());
  }

  Event whole() const {
    Event joined;
    for (const Event& event : events_) append_event(event, joined);
    return joined;
  }

  Tokenizer tokenizer_{vocabulary()};
  Prompt prompt_;
  std::vector<Event> events_;
};

TEST_F(ChoiceDecoderTest, TokensAfterAStopStringDoNotCountHoweverFarTheEngineRan) {
  const std::string_view bytes = "añ€b and more";
  for (size_t batch = 1; batch <= bytes.size(); ++batch) {
    events_.clear();
    ChoiceDecoder decoder(0, prompt_, {.stops = {"€b"}}, tokenizer_);
    for (size_t at = 0; !decoder.finish(); at += batch) {
      GenerationUpdate update = update_of(bytes.substr(at, batch));
      if (at + batch >= bytes.size()) update.finish = FinishReason::kLength;
      decoder.push(update, events_);
    }
    EXPECT_EQ(text(), "añ");
    EXPECT_EQ(decoder.generated_tokens(), 7);
    EXPECT_EQ(events_.back().finish, Finish::kStopString);
    EXPECT_EQ(events_.back().stop, "€b");
  }
}

TEST_F(ChoiceDecoderTest, TheEndReleasesHeldTextAndDropsAnUnfinishedCharacter) {
  ChoiceDecoder decoder(0, prompt_, {.stops = {"b€"}}, tokenizer_);
  decoder.push(update_of("ab\xE2\x82"), events_);
  EXPECT_EQ(text(), "a");
  decoder.push({.finish = FinishReason::kLength}, events_);
  EXPECT_EQ(text(), "ab");
}

TEST_F(ChoiceDecoderTest, ControlTokensCountButGiveNoText) {
  ChoiceDecoder decoder(0, prompt_, {}, tokenizer_);
  decoder.push(
      {.tokens = {{0xC3}, {kStartOfTurn}, {0xA9}, {kEndOfTurn}}, .finish = FinishReason::kEndToken},
      events_);
  EXPECT_EQ(text(), "é");
  EXPECT_EQ(decoder.generated_tokens(), 4);
  EXPECT_EQ(events_.back().finish, Finish::kEndToken);
}

TEST_F(ChoiceDecoderTest, ATagThatIsAControlTokenOpensACall) {
  offer_a_tool();
  ChoiceDecoder decoder(0, prompt_, {}, tokenizer_);
  decoder.push(update_of("Now."), events_);
  decoder.push({.tokens = {{kCallStart}}}, events_);
  decoder.push(update_of(R"({"name": "f", "arguments": {"a": 1}})"), events_);
  decoder.push({.finish = FinishReason::kEndToken}, events_);
  EXPECT_EQ(text(), "Now.");
  EXPECT_EQ(whole().calls.at(0).arguments, R"({"a": 1})");
  EXPECT_EQ(whole().finish, Finish::kToolCalls);
}

TEST_F(ChoiceDecoderTest, ACallThatAStopStringCutsOffEndsWithLength) {
  offer_a_tool();
  ChoiceDecoder decoder(0, prompt_, {.stops = {"!"}}, tokenizer_);
  decoder.push(update_of(R"(<tool_call>{"name": "f", "arguments": {"a": "Hi!"}})"), events_);
  EXPECT_EQ(whole().calls.at(0).arguments, R"({"a": "Hi)");
  EXPECT_EQ(whole().finish, Finish::kLength);
}

TEST_F(ChoiceDecoderTest, StopStringsApplyOnlyToTheAnswer) {
  const std::tuple<Thinking, const char*, const char*, const char*> cases[] = {
      {Thinking::kOpen, "Q: a\n\nb<</think>\n\nYes Q: no", "Q: a\n\nb<", "Yes "},
      {Thinking::kMayOpen, "\n\n<think>Q:</think>Yes\n\nno", "Q:", "Yes"},
      {Thinking::kMayOpen, "<thin Q: no", "", "<thin "},
      {Thinking::kMayOpen, "\n\n", "", ""}};
  for (const auto& [thinking, reply, reasoning, answer] : cases) {
    events_.clear();
    prompt_.format.thinking = thinking;
    ChoiceDecoder decoder(0, prompt_, {.stops = {"Q:", "\n\n"}}, tokenizer_);
    GenerationUpdate update = update_of(reply);
    update.finish = FinishReason::kLength;
    decoder.push(update, events_);
    EXPECT_EQ(whole().reasoning, reasoning);
    EXPECT_EQ(whole().text, answer);
    EXPECT_EQ(whole().finish, Finish::kStopString) << reply;
  }
}

TEST_F(ChoiceDecoderTest, ReasoningTokensRunToTheClosingTag) {
  prompt_.format.thinking = Thinking::kMayOpen;
  ChoiceDecoder decoder(0, prompt_, {}, tokenizer_);
  decoder.push(update_of("<think>Hm</think>Yes"), events_);
  EXPECT_EQ(whole().reasoning, "Hm");
  EXPECT_EQ(decoder.reasoning_tokens(), std::string_view("<think>Hm</think>").size());
}

}  // namespace
}  // namespace ternd::api
