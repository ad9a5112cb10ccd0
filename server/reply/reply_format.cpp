#include "server/reply/reply_format.h"

namespace ternd {

std::string reply_markup(const ReplyFormat& format) {
  const TurnForm& turn = format.turn;
  std::string markup = turn.answer_opening + '\0' + turn.answer_closing + '\0';
  if (turn.has_channels) {
    for (const std::string_view part : {tags::kNextMessage, tags::kFinalHeader, tags::kConstrain}) {
      markup += part;
    }
  }
  if (format.calls) markup += format.calls->text + parameter_form()->text;
  if (format.thinking != Thinking::kNever) {
    markup += turn.reasoning_opening + '\0' + turn.reasoning_closing;
  }
  return markup;
}

}  // namespace ternd
