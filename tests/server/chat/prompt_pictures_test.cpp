#include "server/chat/prompt_pictures.h"

#include <gmock/gmock.h>

#include "engine/vision/picture_format.h"
#include "server/chat/chat_template.h"
#include "tests/support/constraint_walk.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

class PromptPictures : public testing::Test {
 protected:
  // It has a part of `rows` rows, and then one of a single row.
  std::string picture(int rows) {
    return conversation.pictures.add(std::make_shared<const PicturePrompt>(
        PicturePrompt{{{"(", {.rows = rows}}, {",", {.rows = 1}}}, ")"}));
  }

  // The prompt, with each span's rows as dots.
  std::string shown(std::string_view source) const {
    ChatPrompt prompt = ChatTemplate(source, tokenizer).render(conversation);
    for (const MediaSpan& span : prompt.media) {
      for (Position row = span.first; row < span.end(); ++row) {
        EXPECT_EQ(tokenizer.piece(std::exchange(prompt.tokens.at(row), '.')),
                  conversation.pictures.marker);
      }
    }
    return tokenizer.decode(prompt.tokens);
  }

  void add_pictures_in_each_role() {
    const ToolCall call{"call00001", "look"};
    conversation.messages = {{Role::kSystem, "S" + picture(1)},
                             {Role::kUser, picture(2) + "Q<image>"},
                             {.role = Role::kAssistant, .tool_calls = {call}},
                             {.role = Role::kTool, .content = picture(3), .tool_call_id = call.id}};
  }

  const Tokenizer tokenizer =
      test::jumbled_tokenizer({"<image>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"});
  Conversation conversation{.pictures = {"<image>"}};
};

TEST_F(PromptPictures, ATemplateThatTakesOnlyPartsGetsThem) {
  conversation.messages = {{Role::kUser, picture(2) + "Q<image>"},
                           {Role::kAssistant, "A"},
                           {Role::kUser, "R" + picture(3)}};
  EXPECT_EQ(shown("{% for m in messages %}{{ m.role }}:{% for p in m.content %}"
                  "{{ '<image>' if p.type == 'image' else p.text }}{% endfor %};{% endfor %}"),
            "user:(..,.)Q<image>;assistant:A;user:R(...,.);");
}

TEST_F(PromptPictures, ThoseThatATemplateWouldDropMoveToAUsersMessage) {
  add_pictures_in_each_role();
  EXPECT_EQ(
      shown("{% for m in messages %}{{ m.role }}:{% for c in m.tool_calls or [] %}{{ "
            "c.function.name }}{% endfor %}"
            "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
            "{{ '<image>' if p.type == 'image' and m.role == 'user' else p.text }}"
            "{% endfor %}{% endif %};{% endfor %}"),
      "system:S\n[Image 1 is shown below.];user:Image 1:(.,.);user:(..,.)Q<image>;assistant:look;"
      "tool:[Image 2 is shown below.];user:Image 2:(...,.);");
}

TEST_F(PromptPictures, ATemplateThatKnowsNoneHasTheMarkerInItsText) {
  conversation.pictures.marker = "<|image_pad|>";
  conversation.messages = {{Role::kUser, "Q" + picture(2)}};
  EXPECT_EQ(shown("{% for m in messages %}{{ m.content | trim }};{% endfor %}"),
            "Q<|vision_start|>(..,.)<|vision_end|>;");
  EXPECT_THAT([&] { shown("{{ messages[0].content * 2 }}"); }, test::FailsWith("shows 2 pictures"));
}

TEST_F(PromptPictures, ResumePointsCountTheRows) {
  conversation.messages = {{Role::kUser, picture(100) + "Q"}};
  const ChatPrompt prompt = ChatTemplate(chatml_template(), tokenizer).render(conversation);
  EXPECT_THAT(prompt.resume_points,
              testing::ElementsAre(prompt.media.back().end(), std::ssize(prompt.tokens) - 1));
}

TEST_F(PromptPictures, QwensOwnTemplateShowsThoseOfResultsInPlace) {
  const auto path = test::shared_data_path("chat-templates/qwen3.6.jinja");
  if (!path) GTEST_SKIP() << "../shared/data/chat-templates is absent";
  conversation.pictures.marker = "<|image_pad|>";
  add_pictures_in_each_role();
  EXPECT_THAT(shown(test::read_file(*path)),
              testing::HasSubstr(
                  "<tool_response>\n<|vision_start|>(...,.)<|vision_end|>\n</tool_response>"));
}

}  // namespace
}  // namespace ternd
