#include "server/reply/tool_calls/json_copier.h"

#include <utility>
#include "engine/base/json.h"

namespace ternd {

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
