#include "server/chat/resume_points.h"

#include <algorithm>
#include <optional>

#include <utility>
#include "engine/base/error.h"
#include "engine/tokenizer/piece_cursor.h"
#include "server/chat/prompt_pictures.h"

namespace ternd {
namespace {

size_t common_length(std::string_view a, std::string_view b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

std::string_view trimmed(std::string_view text) {
  return jinja::without_leading_space(jinja::without_trailing_space(text));
}

// Finds where the template put the first message after the system prompt. It is a whole foreign
// range (see jinja::Text), or the last paragraph of one if the system prompt was joined to it.
std::optional<size_t> first_turn_offset(std::string_view content, const jinja::Text& text) {
  if (content.empty()) return std::nullopt;
  for (const ByteRange& range : text.foreign()) {
    std::string_view before =
        jinja::without_trailing_space(text.view().substr(range.begin, range.end - range.begin));
    if (!before.ends_with(content)) continue;
    before.remove_suffix(content.size());
    const size_t kept = jinja::without_trailing_space(before).size();
    if (kept == 0 || before.substr(kept).find("\n\n") != std::string_view::npos) {
      return range.begin + kept;
    }
  }
  return std::nullopt;
}

std::optional<size_t> last_header_end(std::string_view header, std::string_view text) {
  const size_t begin = header.empty() ? std::string_view::npos : text.rfind(header);
  if (begin == std::string_view::npos) return std::nullopt;
  return begin + header.size();
}

// How many tokens end before byte `offset`. One that ends at it is left out, since other text after
// it might merge with it.
Position tokens_before(size_t offset, std::string_view text, std::span<const Token> tokens,
                       const Tokenizer& tokenizer) {
  Position count = 0;
  PieceCursor cursor(text);
  for (const Token token : tokens) {
    cursor.advance(tokenizer.piece(token));
    if (cursor.offset() >= offset) break;
    ++count;
  }
  return count;
}

}  // namespace

std::string probe_assistant_header(const RenderProbe& render) {
  const ChatMessage question{Role::kUser, "PROBE_QUESTION"};
  const ChatMessage answer{Role::kAssistant, "PROBE_ANSWER"};
  try {
    const std::string prompt = render({.messages = {question}});
    const size_t begin =
        common_length(prompt, render({.messages = {question}, .add_generation_prompt = false}));
    const size_t end = common_length(prompt, render({.messages = {question, answer, question}}));
    return begin < end ? prompt.substr(begin, end - begin) : "";
  } catch (const Error&) {
    return "";
  }
}

size_t opening_system_bytes(std::span<const ChatMessage> messages) {
  size_t bytes = 0;
  for (const ChatMessage& message : messages) {
    if (message.role != Role::kSystem) break;
    bytes += message.content.size() + (bytes > 0 && !message.content.empty() ? 2 : 0);
  }
  return bytes;
}

std::string first_turn_text(std::span<const ChatMessage> shaped, size_t system_bytes) {
  for (const ChatMessage& message : shaped) {
    const size_t skipped = std::min(std::exchange(system_bytes, 0), message.content.size());
    if (message.role == Role::kSystem) continue;
    for (const ContentPart& part :
         split_content(std::string_view(message.content).substr(skipped))) {
      if (!trimmed(part.text).empty()) return std::string(trimmed(part.text));
    }
  }
  return {};
}

std::vector<Position> find_resume_points(std::string_view first_turn,
                                         std::string_view assistant_header, const jinja::Text& text,
                                         std::span<const Token> tokens,
                                         const Tokenizer& tokenizer) {
  std::vector<Position> points;
  for (const std::optional<size_t> offset :
       {first_turn_offset(first_turn, text), last_header_end(assistant_header, text.view())}) {
    if (offset) points.push_back(tokens_before(*offset, text.view(), tokens, tokenizer));
  }
  return points;
}

}  // namespace ternd
