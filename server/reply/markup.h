#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "server/reply/lookahead.h"

// Markup is the text that a model writes around what it has to say. It is compared word by word,
// since models vary the white space between words.
namespace ternd {

// In markup, each of these bytes stands for a part that differs from call to call.
inline constexpr std::string_view kNameSlot = "\x01";
inline constexpr std::string_view kKeySlot = "\x02";
inline constexpr std::string_view kIdSlot = "\x03";
inline constexpr std::string_view kIndexSlot = "\x04";  // the call's number in its reply

using Words = std::vector<std::string_view>;

// Cuts markup at white space, and around slots, tags and JSON's punctuation.
Words markup_words(std::string_view markup);

bool is_slot(std::string_view word);
bool is_tag(std::string_view word);  // such as <tool_call> or [ARGS]

std::string_view without_blanks(std::string_view text);  // at either end

// Takes all of the words or none, and returns what stood in the slot of the name or the key. If it
// `is_lenient`, that may be in quotes, and `<tag=` may be written `<tag name=`.
std::optional<std::string_view> take_markup(Lookahead& in, std::span<const std::string_view> words,
                                            bool is_lenient = false);

// Takes one of the words, if it comes next.
bool take_any_word(Lookahead& in, std::span<const std::string_view> words);

// Takes those of the words that are there, in order.
void skip_markup(Lookahead& in, std::span<const std::string_view> words);

}  // namespace ternd
