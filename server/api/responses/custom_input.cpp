#include "server/api/responses/custom_input.h"

#include <fmt/core.h>

#include <cctype>

#include "server/api/field.h"
#include "server/api/responses/tool_set.h"

namespace ternd::api::responses {
namespace {

// The length of the byte or escape that starts `text`. A surrogate pair counts as one escape.
size_t unit_length(std::string_view text) {
  if (text[0] != '\\') return 1;
  if (!text.starts_with("\\u")) return 2;
  const bool starts_pair = text.size() > 3 && (text[2] == 'd' || text[2] == 'D') &&
                           std::string_view("89abAB").find(text[3]) != std::string_view::npos;
  return starts_pair ? 12 : 6;
}

}  // namespace

std::string CustomInput::push(std::string_view part) {
  arguments_ += part;
  read_key();
  return stage_ == Stage::kText ? read_text() : "";
}

void CustomInput::read_key() {
  static const std::string opening = fmt::format(R"({{"{}":")", kInputParameter);
  while (stage_ == Stage::kKey && read_ < arguments_.size()) {
    const char byte = arguments_[read_++];
    if (std::isspace(static_cast<unsigned char>(byte)) != 0) continue;
    if (byte != opening[matched_]) {
      stage_ = Stage::kOtherForm;
    } else if (++matched_ == opening.size()) {
      stage_ = Stage::kText;
    }
  }
}

std::string CustomInput::read_text() {
  const std::string_view unread = std::string_view(arguments_).substr(read_);
  std::string_view rest = unread;
  while (!rest.empty() && rest[0] != '"' && unit_length(rest) <= rest.size()) {
    rest.remove_prefix(unit_length(rest));
  }
  if (rest.starts_with('"')) stage_ = Stage::kDone;
  const std::string_view escaped = unread.substr(0, unread.size() - rest.size());
  read_ += escaped.size();
  const auto text = try_parse_json(fmt::format("\"{}\"", escaped), /*max_depth=*/1);
  return std::string(text ? std::string_view(text->get_string()) : escaped);
}

std::string CustomInput::finish(bool is_cut, int json_depth) {
  if (stage_ != Stage::kOtherForm || is_cut) return {};
  const auto parsed = try_parse_json(arguments_, json_depth);
  const boost::json::object* members = parsed ? parsed->if_object() : nullptr;
  if (members == nullptr) return arguments_;
  if (members->empty()) return {};
  const boost::json::value* input =
      members->size() == 1 ? &members->begin()->value() : members->if_contains(kInputParameter);
  return input != nullptr && Field(*input).is_string() ? std::string(input->get_string())
                                                       : arguments_;
}

}  // namespace ternd::api::responses
