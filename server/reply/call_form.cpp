#include "server/reply/call_form.h"

#include <algorithm>
#include <utility>

#include "engine/grammar/json_syntax.h"

namespace ternd {
namespace {

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words key_words(std::string_view opening, std::string_view closing) {
  return joined(joined(markup_words(opening), {kKeySlot}), markup_words(closing));
}

}  // namespace

CallForm::CallForm(CallSpelling calls)
    : spelling(std::move(calls)),
      head(markup_words(spelling.head)),
      tail(markup_words(spelling.tail)),
      separator(markup_words(spelling.separator)),
      closing(markup_words(spelling.closing)) {
  start = joined(markup_words(spelling.opening), head);
  is_in_object = std::ranges::count(head, "{") > 0;
  if (const auto brace = std::ranges::find(tail, "}"); is_in_object && brace != tail.end()) {
    tail.erase(tail.begin(), brace + 1);
  }
  end = joined(tail, closing);

  marker = name_marker = start.at(0);
  for (size_t i = 1; i < start.size() && start[i - 1] != kNameSlot; ++i) {
    if (!start[i].starts_with('<')) continue;
    name_marker = start[i];
    if (i == 1) inner_marker = start[i];
  }

  const auto add_text = [&](std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) text.append(part) += '\0';
  };
  add_text({spelling.opening, spelling.head, spelling.tail, spelling.separator, spelling.closing,
            spelling.quote, spelling.allows_several ? "" : "1"});
  if (!spelling.parameters) return;
  const auto& [key_opening, before_string, before_other, value_closing, gap] = *spelling.parameters;
  add_text({key_opening, before_string, before_other, value_closing, gap});
  string_key = key_words(key_opening, before_string);
  other_key = key_words(key_opening, before_other);
  value_end = without_blanks(value_closing);
}

std::string CallForm::with_name(std::string markup, std::string_view name) const {
  std::string written = is_in_object ? grammar::json_key_text(name) : std::string(name);
  if (is_in_object) written.pop_back();
  for (size_t at = 0; (at = markup.find(kNameSlot, at)) != std::string::npos;
       at += written.size()) {
    markup.replace(at, kNameSlot.size(), written);
  }
  return markup;
}

std::string CallForm::telling_start(std::string_view name) const {
  if (!is_bare()) return std::string(marker);
  const std::string whole(without_blanks(spelling.opening + spelling.head));
  return with_name(whole.substr(0, std::min(whole.find(kIdSlot), whole.find(kIndexSlot))), name);
}

const CallFormPtr& tagged_json_form() {
  static const auto form = std::make_shared<const CallForm>(CallSpelling{
      .head = "<tool_call>\n{\"name\": \"" + std::string(kNameSlot) + "\", \"arguments\": ",
      .tail = "}\n</tool_call>",
      .separator = "\n"});
  return form;
}

const CallFormPtr& parameter_form() {
  static const auto form = std::make_shared<const CallForm>(CallSpelling{
      .head = "<tool_call>\n<function=" + std::string(kNameSlot) + ">\n",
      .tail = "</function>\n</tool_call>",
      .separator = "\n",
      .parameters = ParameterSpelling{"<parameter=", ">\n", ">\n", "\n</parameter>", "\n"}});
  return form;
}

const CallFormPtr& channel_form() {
  static const auto form = std::make_shared<const CallForm>(
      CallSpelling{.head = "<|channel|>commentary to=functions." + std::string(kNameSlot) +
                           " <|constrain|>json<|message|>",
                   .allows_several = false});
  return form;
}

}  // namespace ternd
