#include "server/reply/markup.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr std::string_view kWordEnds = " \t\r\n\x01\x02\x03\x04<{}[],";

size_t tag_length(std::string_view text) {
  if (text.starts_with('<')) {
    const size_t end = text.find_first_of(" \t\r\n\x01\x02\x03\x04<>", 1);
    return end < text.size() && text[end] == '>' ? end + 1 : 0;
  }
  if (!text.starts_with('[')) return 0;
  const size_t end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/", 1);
  return end > 1 && end < text.size() && text[end] == ']' ? end + 1 : 0;
}

size_t word_length(std::string_view text) {
  if (const size_t length = tag_length(text)) return length;
  if (text[0] != '<' && kWordEnds.find(text[0]) != std::string_view::npos) return 1;
  const std::string_view run = text.substr(0, text.find_first_of(kWordEnds, 1));
  const size_t key_end = run.find("\":");
  return key_end == std::string_view::npos ? run.size() : key_end + 1;
}

// A slot ends where the next word begins, or else where the arguments could.
std::optional<std::string_view> take_slot(Lookahead& in, std::string_view slot,
                                          std::string_view next_word) {
  if (slot == kKeySlot) return in.take_until(next_word.substr(0, 1));
  in.skip_space();
  const auto text = in.take_until(next_word.empty() ? " \t\r<{[" : next_word.substr(0, 1));
  return text ? std::optional(without_blanks(*text)) : std::nullopt;
}

bool take_as_attribute(Lookahead& in, std::string_view word) {
  return word.starts_with('<') && word.ends_with('=') &&
         in.take_word(word.substr(0, word.size() - 1)) && in.take_word("name=");
}

std::string_view without_quotes(std::string_view text) {
  const bool is_quoted =
      text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

Words markup_words(std::string_view markup) {
  Words words;
  for (size_t at = 0; (at = markup.find_first_not_of(kBlanks, at)) != std::string_view::npos;) {
    words.push_back(markup.substr(at, word_length(markup.substr(at))));
    at += words.back().size();
  }
  return words;
}

bool is_slot(std::string_view word) {
  return word == kNameSlot || word == kKeySlot || word == kIdSlot || word == kIndexSlot;
}

bool is_tag(std::string_view word) { return !word.empty() && tag_length(word) == word.size(); }

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::optional<std::string_view> take_markup(Lookahead& in, std::span<const std::string_view> words,
                                            bool is_lenient) {
  const size_t start = in.taken();
  std::string_view name;
  bool matches = true;
  for (size_t i = 0; matches && i < words.size(); ++i) {
    const std::string_view next = i + 1 < words.size() ? words[i + 1] : std::string_view();
    if (is_slot(words[i])) {
      const std::optional<std::string_view> text = take_slot(in, words[i], next);
      matches = text.has_value();
      if (text && (words[i] == kNameSlot || words[i] == kKeySlot)) name = *text;
    } else if (!in.take_word(words[i]) && !(is_lenient && take_as_attribute(in, words[i]))) {
      // Mistral's templates write an id after the name, but its models need not.
      matches = !name.empty() && is_tag(words[i]) && next == kIdSlot;
      ++i;
    }
  }
  if (matches) return is_lenient ? without_quotes(without_blanks(name)) : name;
  in.go_back_to(start);
  return std::nullopt;
}

bool take_any_word(Lookahead& in, std::span<const std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return in.take_word(word); });
}

void skip_markup(Lookahead& in, std::span<const std::string_view> words) {
  for (size_t i = 0; i < words.size();) {
    // A slot is taken only together with the words on either side of it.
    const bool precedes_slot = i + 1 < words.size() && is_slot(words[i + 1]);
    const size_t count = precedes_slot ? std::min<size_t>(3, words.size() - i) : 1;
    take_markup(in, words.subspan(i, count));
    i += count;
  }
}

}  // namespace ternd
