#pragma once

#include <string_view>

// Markup that is known without a template. The rest is learnt: see chat/learnt_forms.h.
namespace ternd::tags {

// Clients send past reasoning between these, whatever the model wrote.
inline constexpr std::string_view kThink = "<think>";
inline constexpr std::string_view kThinkEnd = "</think>";

// Llama 3 may write it before a call, though its templates do not.
inline constexpr std::string_view kPython = "<|python_tag|>";

// A reply of gpt-oss's is a list of messages, each with a header that names its channel:
//   <|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>…
inline constexpr std::string_view kStart = "<|start|>";
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kConstrain = "<|constrain|>";
inline constexpr std::string_view kMessage = "<|message|>";
inline constexpr std::string_view kMessageEnd = "<|end|>";
inline constexpr std::string_view kRecipient = "to=";
inline constexpr std::string_view kFunctions = "functions.";
inline constexpr std::string_view kNextMessage = "<|end|><|start|>assistant";
inline constexpr std::string_view kAnalysisHeader = "<|channel|>analysis<|message|>";
inline constexpr std::string_view kFinalChannel = "<|channel|>final";
inline constexpr std::string_view kFinalHeader = "<|channel|>final<|message|>";

}  // namespace ternd::tags
