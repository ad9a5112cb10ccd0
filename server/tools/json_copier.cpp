#include "server/tools/json_copier.h"

#include <fmt/core.h>

#include <utility>

namespace ternd {

void append_json_escaped(std::string_view text, std::string& json) {
  for (const char byte : text) {
    switch (byte) {
      case '"': json += "\\\""; break;
      case '\\': json += "\\\\"; break;
      case '\n': json += "\\n"; break;
      case '\r': json += "\\r"; break;
      case '\t': json += "\\t"; break;
      default:
        if (static_cast<unsigned char>(byte) < ' ') {
          json += fmt::format("\\u{:04x}", static_cast<int>(byte));
        } else {
          json += byte;
        }
    }
  }
}

size_t JsonCopier::read(std::string_view text, std::string& json) {
  size_t taken = 0;
  while (taken < text.size() && !done_) {
    const char byte = text[taken];
    if (in_string_) {
      copy_string_byte(byte, json);
    } else if (byte == '<') {
      close(json);
      break;
    } else {
      json += byte;
      in_string_ = byte == '"';
      if (byte == '{' || byte == '[') closers_ += byte == '{' ? '}' : ']';
      if (byte == '}' || byte == ']') closers_.pop_back();
      done_ = closers_.empty();
    }
    ++taken;
  }
  return taken;
}

void JsonCopier::close(std::string& json) {
  if (in_string_ || done_) return;
  json.append(closers_.rbegin(), closers_.rend());
  done_ = true;
}

void JsonCopier::copy_string_byte(char byte, std::string& json) {
  if (std::exchange(follows_backslash_, false)) {
    if (std::string_view("\"\\/bfnrtu").find(byte) != std::string_view::npos) {
      json += {'\\', byte};
    } else {
      json += "\\\\";
      append_json_escaped({&byte, 1}, json);
    }
  } else if (byte == '\\') {
    follows_backslash_ = true;
  } else if (byte == '"') {
    json += byte;
    in_string_ = false;
  } else {
    append_json_escaped({&byte, 1}, json);
  }
}

}  // namespace ternd
