#include "server/chat/call_spelling.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/json/value.hpp>
#include <string>

#include "engine/base/json.h"
#include "server/reply/tool_calls/json_copier.h"

namespace ternd {
namespace {

// The keys are in the order of the alphabet, since some templates sort them.
constexpr std::string_view kStringKey = "probeKeyA";
constexpr std::string_view kNumberKey = "probeKeyB";
constexpr std::string_view kMarkedString = "probeValue";
constexpr std::string_view kMarkedNumber = "4815162";

constexpr size_t kNowhere = std::string_view::npos;

// The text around the four marks of the first arguments.
struct MarkedArguments {
  std::string_view before;
  std::string_view before_string;
  std::string_view between;
  std::string_view before_number;
  std::string_view after;
};

std::optional<MarkedArguments> cut_at_marks(std::string_view text) {
  MarkedArguments parts;
  for (const auto& [mark, part] :
       {std::pair(kStringKey, &parts.before), std::pair(kMarkedString, &parts.before_string),
        std::pair(kNumberKey, &parts.between), std::pair(kMarkedNumber, &parts.before_number)}) {
    const size_t at = text.find(mark);
    if (at == kNowhere) return std::nullopt;
    *part = text.substr(0, at);
    text.remove_prefix(at + mark.size());
  }
  parts.after = text;
  return parts;
}

// Each of the next two sets the spelling of the arguments, and returns their text, or none.
std::string_view find_object(std::string_view text, const MarkedArguments& parts,
                             CallSpelling& spelling) {
  const size_t begin = parts.before.rfind('{');
  if (begin == kNowhere) return {};
  const std::string_view odd_quote =
      without_blanks(parts.before_string.substr(parts.before_string.find(':') + 1));
  for (const std::string_view quote : {std::string_view(), odd_quote}) {
    std::string json;
    const size_t length = JsonCopier(quote).read(text.substr(begin), Rest::kNothing, json);
    const auto value = try_parse_json(json, 1);
    if (!value || value->as_object() != marked_calls()[0].arguments) continue;
    spelling.quote = quote;
    return text.substr(begin, length);
  }
  return {};
}

std::string_view find_parameters(std::string_view text, const MarkedArguments& parts,
                                 CallSpelling& spelling) {
  const size_t opening = shared_end(parts.before, parts.between);
  const std::string_view ending =
      parts.between.substr(0, parts.between.size() - shared_end(parts.between, parts.before));
  const std::string_view closing = ending.substr(0, ending.find_last_not_of(kBlanks) + 1);
  const std::string_view key_end = parts.before_string.substr(0, 1);
  if (opening == 0 || closing.empty() || !parts.after.starts_with(closing) ||
      without_blanks(key_end).empty() || !parts.before_number.starts_with(key_end)) {
    return {};
  }
  const size_t begin = parts.before.size() - opening;
  const size_t end = text.size() - parts.after.size() +
                     (parts.after.starts_with(ending) ? ending.size() : closing.size());
  spelling.parameters = ParameterSpelling{.key_opening = std::string(parts.before.substr(begin)),
                                          .before_string = std::string(parts.before_string),
                                          .before_other = std::string(parts.before_number),
                                          .value_closing = std::string(closing),
                                          .gap = std::string(ending.substr(closing.size()))};
  return text.substr(begin, end - begin);
}

std::string with_slots(std::string_view markup) {
  std::string text(markup);
  for (const ToolCall& call : marked_calls()) {
    boost::replace_all(text, call.name, kNameSlot);
    boost::replace_all(text, call.id, kIdSlot);
  }
  return text;
}

// A digit that differs between two calls' heads counts the calls.
void mark_index(std::string& first, std::string& second) {
  const auto [a, b] = std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend());
  if (a != first.rend() && b != second.rend() && (*a == '0' || *a == '1') && *b == *a + 1) {
    *a = *b = kIndexSlot[0];
  }
}

// `link` lies between two calls' arguments. So it starts with the part of the ending that each call
// has, and ends with the part of the start that each call has.
void divide_by_link(std::string link, CallSpelling& spelling) {
  std::string first = spelling.head;
  const std::string last = spelling.tail;
  mark_index(first, link);
  const std::string head = first.substr(first.size() - shared_end(first, link));
  if (head.find(kNameSlot) == kNowhere) return;
  link.resize(link.size() - shared_end(link, first));
  spelling.opening = first.substr(0, first.size() - head.size());
  spelling.head = head;
  spelling.tail = last.substr(0, shared_start(last, link));
  spelling.separator = link.substr(shared_start(link, last));
  spelling.closing = last.substr(spelling.tail.size());
  spelling.allows_several = true;
}

}  // namespace

const std::vector<ToolCall>& marked_calls() {
  static const boost::json::object arguments{{kStringKey, kMarkedString},
                                             {kNumberKey, std::stoi(std::string(kMarkedNumber))}};
  static const std::vector<ToolCall> calls = {{"probeIdAa", "probeOne", arguments},
                                              {"probeIdBb", "probeTwo", arguments}};
  return calls;
}

std::optional<CallSpelling> find_call_spelling(std::string_view one, std::string_view both) {
  const std::optional<MarkedArguments> parts = cut_at_marks(one);
  if (!parts) return std::nullopt;
  CallSpelling spelling{.allows_several = false};
  std::string_view arguments = find_object(one, *parts, spelling);
  if (arguments.empty()) arguments = find_parameters(one, *parts, spelling);
  if (arguments.empty()) return std::nullopt;

  const size_t begin = arguments.data() - one.data();
  const size_t end = begin + arguments.size();
  spelling.head = with_slots(one.substr(0, begin));
  spelling.tail = with_slots(one.substr(end));
  if (spelling.head.find(kNameSlot) == kNowhere) return std::nullopt;
  const size_t second = both.starts_with(one.substr(0, end)) ? both.find(arguments, end) : kNowhere;
  if (second != kNowhere) divide_by_link(with_slots(both.substr(end, second - end)), spelling);
  return spelling;
}

size_t shared_start(std::string_view text, std::string_view other) {
  const Words words = markup_words(text);
  const auto end = std::ranges::mismatch(words, markup_words(other)).in1;
  return end == words.begin() ? 0 : (end - 1)->data() + (end - 1)->size() - text.data();
}

size_t shared_end(std::string_view text, std::string_view other) {
  const Words words = markup_words(text);
  const Words others = markup_words(other);
  const auto end =
      std::mismatch(words.rbegin(), words.rend(), others.rbegin(), others.rend()).first;
  return end == words.rbegin() ? 0 : text.data() + text.size() - (end - 1)->data();
}

}  // namespace ternd
