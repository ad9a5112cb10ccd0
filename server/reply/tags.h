#pragma once

#include <string_view>

// Markup that is known without a template. The rest is learnt: see chat/learnt_forms.h.
namespace ternd::tags {

// Clients send past reasoning between these, whatever the model wrote.
inline constexpr std::string_view kThink = "<think>";
inline constexpr std::string_view kThinkEnd = "</think>";

// Llama 3 may write it before a call, though its templates do not.
inline constexpr std::string_view kPython = "<|python_tag|>";

}  // namespace ternd::tags
