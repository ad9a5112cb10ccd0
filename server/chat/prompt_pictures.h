#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/interface/picture.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/chat/conversation.h"
#include "server/jinja/text.h"

// A picture is a mark in a message's content, then a marker in the text that the template writes,
// and at last rows among the prompt's tokens.
namespace ternd {

// A text, or else a picture.
struct ContentPart {
  std::string_view text;
  std::optional<size_t> picture;  // its index
};

// No text among the parts is empty.
std::vector<ContentPart> split_content(std::string_view content);

// Shows the pictures of system messages, and of results if `from_results`, in a user's message
// after them. A note stays in each one's place.
void move_pictures_to_user(std::vector<ChatMessage>& messages, bool from_results);

// What a projector's own templates write for a picture.
std::string usual_picture_markup(std::string_view marker);

// Puts the rows of pictures where a template wrote their markers.
class PictureExpansion {
 public:
  // `text` was rendered from `messages`. Throws an Error unless it has a marker for each picture.
  PictureExpansion(const jinja::Text& text, std::span<const ChatMessage> messages,
                   const ConversationPictures& pictures);

  // These two have one marker for each span of rows. The tokens start with `bos`, if that is set.
  const jinja::Text& text() const { return text_; }
  std::vector<Token> tokenize(const Tokenizer& tokenizer, std::optional<Token> bos);

  // Repeats each of those markers for its rows, moves the `points` with their tokens, and returns
  // the spans.
  std::vector<MediaSpan> expand(std::vector<Token>& tokens, std::vector<Position>& points) const;

 private:
  std::string marker_;
  jinja::Text text_;
  std::vector<size_t> offsets_;   // of each span's marker in the text
  std::vector<MediaSpan> spans_;  // until `expand`, each starts at its marker among the tokens
};

}  // namespace ternd
