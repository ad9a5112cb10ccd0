#include "server/config/api_keys.h"

#include <utf8proc.h>

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "server/base/files.h"
#include "server/config/config.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

constexpr std::string_view kQuoteAdvice = "if it is part of the key, put the key between quotes";

KeyHash hash_given_key(std::string_view key) {
  if (key.empty()) fail("a key is empty");
  if (printable(key) != key) fail("a key has a control character; is the text in UTF-8?");
  return lower_case(key).starts_with("sha256:") ? parse_listed_hash(key) : hash_key(key);
}

// Web pages and word processors add invisible characters and curly quotes to what is copied from
// them.
void check_for_pasted_characters(std::string_view key) {
  while (!key.empty()) {
    const Character first = first_character(key);
    if (first.bytes.empty()) fail("the line is not in UTF-8");
    const auto code = static_cast<utf8proc_int32_t>(first.code);
    const utf8proc_category_t kind = utf8proc_category(code);
    if (kind == UTF8PROC_CATEGORY_ZS || kind == UTF8PROC_CATEGORY_CF ||
        kind == UTF8PROC_CATEGORY_PI || kind == UTF8PROC_CATEGORY_PF) {
      fail("the key has U+{:04X}, an invisible character or a curly quote; {}", code, kQuoteAdvice);
    }
    key.remove_prefix(first.bytes.size());
  }
}

void check_bare_key(std::string_view key) {
  if (key.find_first_of(" \t,;") != std::string_view::npos) {
    fail(
        "expected one key, and then at most a # comment, but there is a space, a comma or a "
        "semicolon; {}",
        kQuoteAdvice);
  }
  const std::string_view name = key.substr(0, key.find('='));
  if (name.size() < key.size() && lower_case(name).ends_with("key")) {
    fail("expected a key alone, with no NAME= before it; {}", kQuoteAdvice);
  }
  check_for_pasted_characters(key);
}

// `line` is trimmed, and is neither empty nor a comment.
std::string_view key_on_line(std::string_view line) {
  if (const char quote = line.front(); quote == '"' || quote == '\'') {
    const size_t end = line.find(quote, 1);
    if (end == std::string_view::npos) fail("the quote is not closed");
    const std::string_view rest = trim(line.substr(end + 1));
    if (!rest.empty() && !rest.starts_with('#')) fail("only a # comment may follow a quoted key");
    return trim(line.substr(1, end - 1));
  }
  const std::string_view key = trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
  check_bare_key(key);
  return key;
}

}  // namespace

// An empty list is most often a secret that failed to expand.
void add_api_keys(Config& config, const std::string& list) {
  if (split_list(list, ',').empty()) fail("the value is empty");
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    config.api_keys.push_back(
        hash_given_key(trim(std::string_view(list).substr(begin, end - begin))));
    begin = end + 1;
  }
}

void add_api_key_file(Config& config, const std::string& path) {
  if (path.empty()) fail("the value is empty");
  const std::vector<KeyHash> keys = read_key_file(path);
  config.api_keys.insert(config.api_keys.end(), keys.begin(), keys.end());
}

std::vector<KeyHash> read_key_file(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  if (text.find('\0') != std::string::npos) {
    fail("{} is not in UTF-8; if it is in UTF-16, save it again as UTF-8", path.string());
  }
  std::vector<KeyHash> keys;
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    // Files that were joined each bring their own byte-order mark.
    const std::string_view line = trim(without_byte_order_mark(rest.substr(0, end)));
    rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
    if (line.empty() || line.starts_with('#')) continue;
    try {
      keys.push_back(hash_given_key(key_on_line(line)));
    } catch (const Error& error) {
      fail("{}:{}: {}", path.string(), number, error.what());
    }
  }
  if (keys.empty()) fail("{} has no keys", path.string());
  return keys;
}

KeyHash parse_listed_hash(std::string_view text) {
  const auto hash = parse_key_hash(lower_case(trim(text)));
  if (!hash) {
    fail("expected \"sha256:\" and 64 hexadecimal digits, not the key itself; see `ternd keygen`");
  }
  if (*hash == hash_key("") || *hash == hash_key("\n")) fail("this is the hash of an empty key");
  return *hash;
}

}  // namespace ternd
