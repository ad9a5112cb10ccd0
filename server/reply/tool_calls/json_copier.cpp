#include "server/reply/tool_calls/json_copier.h"

#include <cctype>
#include <utility>

#include "engine/base/json.h"
#include "server/reply/markup.h"
#include "server/reply/tool_calls/value_fitter.h"

namespace ternd {
namespace {

bool is_one_of(char byte, std::string_view bytes) {
  return bytes.find(byte) != std::string_view::npos;
}

}  // namespace

size_t JsonCopier::read(std::string_view text, Rest rest, std::string& json) {
  size_t taken = 0;
  while (taken < text.size() && !done_) {
    if (!own_quote_.empty() && (quote_ == Quote::kNone || quote_ == Quote::kOwn)) {
      Lookahead in(text.substr(taken));
      if (in.take(own_quote_)) {
        toggle_string(Quote::kOwn, json);
        taken += in.taken();
        continue;
      }
      if (in.ran_out() && rest != Rest::kNothing) break;
    }
    if (quote_ != Quote::kNone) {
      copy_string_byte(text[taken++], json);
      continue;
    }
    Lookahead in(text.substr(taken));
    if (in.take("<") || in.take(kCodeFence)) {
      comma_.clear();
      close(json);
      break;
    }
    if (in.ran_out() && rest == Rest::kToCome) break;
    copy_byte(text[taken++], json);
  }
  return taken;
}

void JsonCopier::close(std::string& json) {
  if (quote_ != Quote::kNone || done_) return;
  end_word(false, json);
  json += comma_;
  json.append(closers_.rbegin(), closers_.rend());
  done_ = true;
}

void JsonCopier::copy_byte(char byte, std::string& json) {
  if (joins_word(byte)) {
    json += std::exchange(comma_, {});
    word_ += byte;
    return;
  }
  end_word(byte == ':', json);
  if (is_one_of(byte, kBlanks)) {
    (comma_.empty() ? json : comma_) += byte;
    return;
  }
  // An apostrophe in any other place must not hide the end of broken JSON.
  if (byte == '"' || (byte == '\'' && is_one_of(previous_, "{[,:"))) {
    return toggle_string(byte == '"' ? Quote::kDouble : Quote::kSingle, json);
  }
  const bool closes = byte == '}' || byte == ']';
  if (!closes) json += comma_;
  comma_.clear();
  (byte == ',' ? comma_ : json) += byte;
  if (byte == '{' || byte == '[') closers_ += byte == '{' ? '}' : ']';
  if (closes) closers_.pop_back();
  done_ = closers_.empty();
  previous_ = byte;
}

bool JsonCopier::expects_key() const {
  return closers_.ends_with('}') && (previous_ == '{' || previous_ == ',');
}

bool JsonCopier::joins_word(char byte) const {
  if (expects_key()) {
    return !is_one_of(byte, "\"':,{}[]") && !(word_.empty() && is_one_of(byte, kBlanks));
  }
  return word_.empty() ? is_one_of(byte, "TFN") : std::isalpha(static_cast<uint8_t>(byte)) != 0;
}

void JsonCopier::end_word(bool is_key, std::string& json) {
  if (word_.empty()) return;
  if (is_key && expects_key()) {
    json += '"';
    append_json_escaped(without_blanks(word_), json);
    json += '"';
  } else {
    json += without_python_constant(word_);
  }
  previous_ = word_.back();
  word_.clear();
}

void JsonCopier::toggle_string(Quote quote, std::string& json) {
  end_word(false, json);
  json += std::exchange(comma_, {});
  json += previous_ = '"';
  quote_ = quote_ == Quote::kNone ? quote : Quote::kNone;
}

void JsonCopier::copy_string_byte(char byte, std::string& json) {
  if (std::exchange(follows_backslash_, false)) {
    copy_escape(byte, json);
  } else if (byte == '\\' && quote_ != Quote::kOwn) {
    follows_backslash_ = true;
  } else if ((byte == '"' && quote_ == Quote::kDouble) ||
             (byte == '\'' && quote_ == Quote::kSingle)) {
    toggle_string(quote_, json);
  } else {
    append_json_escaped({&byte, 1}, json);
  }
}

void JsonCopier::copy_escape(char byte, std::string& json) const {
  if (is_one_of(byte, "\"\\/bfnrtu")) {
    json += {'\\', byte};
  } else if (quote_ == Quote::kSingle && (byte == '\'' || byte == 'x')) {
    json += byte == 'x' ? "\\u00" : "'";
  } else {
    json += "\\\\";
    append_json_escaped({&byte, 1}, json);
  }
}

}  // namespace ternd
