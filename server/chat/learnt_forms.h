#pragma once

#include <string_view>

#include "engine/tokenizer/tokenizer.h"
#include "server/chat/template_abilities.h"
#include "server/reply/reply_format.h"

// A template writes a past turn as its model would. So it is given turns with marked values, and
// what it puts around those is the markup that the model will write.
namespace ternd {

struct LearntForms {
  CallFormPtr calls;  // null unless the template shows a call that can be read back
  TurnForm turn;
  bool has_reasoning = false;
};

// `source` is the template's, which may name tags for reasoning that it never writes.
LearntForms learn_forms(const RenderProbe& render, std::string_view source,
                        const Tokenizer& tokenizer);

}  // namespace ternd
