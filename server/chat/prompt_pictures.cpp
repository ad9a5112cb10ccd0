#include "server/chat/prompt_pictures.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/digits.h"
#include "engine/base/error.h"
#include "engine/vision/picture_format.h"

namespace ternd {
namespace {

// The offsets of the markers that the template itself wrote.
std::vector<size_t> find_own_markers(const jinja::Text& text, std::string_view marker) {
  std::vector<size_t> offsets;
  const auto search = [&](size_t begin, size_t end) {
    const std::string_view own = text.view().substr(0, end);
    for (; (begin = own.find(marker, begin)) != std::string_view::npos; begin += marker.size()) {
      offsets.push_back(begin);
    }
  };
  size_t done = 0;
  for (const ByteRange& range : text.foreign()) search(std::exchange(done, range.end), range.begin);
  search(done, text.size());
  return offsets;
}

std::vector<size_t> pictures_in_order(std::span<const ChatMessage> messages) {
  std::vector<size_t> order;
  for (const ChatMessage& message : messages) {
    for (const ContentPart& part : split_content(message.content)) {
      if (part.picture) order.push_back(*part.picture);
    }
  }
  return order;
}

}  // namespace

std::vector<ContentPart> split_content(std::string_view content) {
  std::vector<ContentPart> parts;
  while (!content.empty()) {
    const size_t end = content.find(kPictureMark, 1);
    const bool is_marked = content.front() == kPictureMark && end != std::string_view::npos;
    const auto picture =
        is_marked ? read_digits<size_t>(content.substr(1, end - 1), 10) : std::nullopt;
    parts.push_back({picture ? std::string_view() : content.substr(0, end), picture});
    content.remove_prefix(picture ? end + 1 : parts.back().text.size());
  }
  return parts;
}

void move_pictures_to_user(std::vector<ChatMessage>& messages, bool from_results) {
  std::vector<ChatMessage> moved;
  std::string shown;
  int number = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Role role = messages[i].role;
    ChatMessage& message = moved.emplace_back(std::move(messages[i]));
    if (role == Role::kSystem || (role == Role::kTool && from_results)) {
      const std::string content = std::exchange(message.content, {});
      for (const ContentPart& part : split_content(content)) {
        append_line(message.content,
                    part.picture ? fmt::format("[Image {} is shown below.]", ++number) : part.text);
        if (!part.picture) continue;
        shown += fmt::format("Image {}:{}", number, picture_mark(*part.picture));
      }
    }
    const bool ends_run = i + 1 == messages.size() || messages[i + 1].role != role;
    if (ends_run && !shown.empty()) moved.push_back({Role::kUser, std::exchange(shown, {})});
  }
  messages = std::move(moved);
}

std::string usual_picture_markup(std::string_view marker) {
  if (marker != "<|image_pad|>") return std::string(marker);
  return fmt::format("<|vision_start|>{}<|vision_end|>", marker);
}

PictureExpansion::PictureExpansion(const jinja::Text& text, std::span<const ChatMessage> messages,
                                   const ConversationPictures& pictures)
    : marker_(pictures.marker) {
  size_t done = 0;
  if (!pictures.prompts.empty()) {
    const std::vector<size_t> markers = find_own_markers(text, marker_);
    const std::vector<size_t> order = pictures_in_order(messages);
    if (markers.size() != order.size()) {
      fail("the chat template shows {} pictures, but the conversation has {}", markers.size(),
           order.size());
    }
    for (size_t i = 0; i < markers.size(); ++i) {
      text_.append(text, std::exchange(done, markers[i] + marker_.size()), markers[i]);
      const PicturePrompt& prompt = *pictures.prompts.at(order[i]);
      for (const PicturePart& part : prompt.parts) {
        text_.append(part.text_before);
        offsets_.push_back(text_.size());
        spans_.push_back(part.span);
        text_.append(marker_);
      }
      text_.append(prompt.text_after);
    }
  }
  text_.append(text, done, text.size());
}

// The text is cut at the spans' markers, since the token of a marker may stand elsewhere too.
std::vector<Token> PictureExpansion::tokenize(const Tokenizer& tokenizer,
                                              std::optional<Token> bos) {
  std::vector<Token> tokens;
  const auto add = [&](const jinja::Text& part) {
    const std::vector<Token> added = tokenizer.encode(part.view(), {.literal = part.foreign()});
    if (bos && tokens.empty() && (added.empty() || added.front() != *bos)) tokens.push_back(*bos);
    tokens.insert(tokens.end(), added.begin(), added.end());
  };
  size_t done = 0;
  for (size_t i = 0; i < spans_.size(); ++i) {
    add(text_.slice(std::exchange(done, offsets_[i] + marker_.size()), offsets_[i]));
    spans_[i].first = static_cast<Position>(tokens.size());
    add(jinja::Text(marker_));
    if (std::ssize(tokens) != spans_[i].first + 1)
      fail("{} is not one token of the model's", marker_);
  }
  if (done == 0) {
    add(text_);
  } else {
    add(text_.slice(done, text_.size()));
  }
  return tokens;
}

std::vector<MediaSpan> PictureExpansion::expand(std::vector<Token>& tokens,
                                                std::vector<Position>& points) const {
  if (spans_.empty()) return {};
  for (Position& point : points) {
    const Position before = point;
    for (const MediaSpan& span : spans_) point += span.first < before ? span.rows - 1 : 0;
  }
  std::vector<MediaSpan> media = spans_;
  std::vector<Token> expanded;
  auto next = tokens.begin();
  for (MediaSpan& span : media) {
    const auto marker = tokens.begin() + span.first;
    expanded.insert(expanded.end(), std::exchange(next, marker + 1), marker);
    span.first = static_cast<Position>(expanded.size());
    expanded.insert(expanded.end(), span.rows, *marker);
  }
  expanded.insert(expanded.end(), next, tokens.end());
  tokens = std::move(expanded);
  return media;
}

}  // namespace ternd
