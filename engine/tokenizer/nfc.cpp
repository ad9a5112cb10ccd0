#include "engine/tokenizer/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "engine/base/utf8.h"
#include "kernels/check.h"

namespace ternd::tokenizer {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

constexpr auto kNfcOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// Nothing before such a character can combine with it, or with what follows. U+11A7 is among them
// because utf8proc 2.8 takes it for a Hangul final consonant, and drops it.
bool begins_cluster(utf8proc_int32_t point) {
  return point < 0x300 || point == 0x11A7 || (point >= 0x4E00 && point <= 0x9FFF);
}

int combining_class(utf8proc_int32_t point) {
  return utf8proc_get_property(point)->combining_class;
}

void append_decomposed(utf8proc_int32_t point, CodePoints& cluster) {
  std::array<utf8proc_int32_t, 4> parts{};  // the longest canonical decomposition
  const auto count =
      utf8proc_decompose_char(point, parts.data(), parts.size(), kNfcOptions, nullptr);
  TERND_CHECK(count > 0 && count <= std::ssize(parts));
  cluster.insert(cluster.end(), parts.begin(), parts.begin() + count);
}

// utf8proc's own ordering of marks takes quadratic time on a long run of them.
void order_marks(CodePoints& cluster) {
  const auto is_starter = [](utf8proc_int32_t point) { return combining_class(point) == 0; };
  for (auto run = cluster.begin(); run != cluster.end();) {
    run = std::find_if_not(run, cluster.end(), is_starter);
    const auto end = std::find_if(run, cluster.end(), is_starter);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
}

void flush_cluster(CodePoints& cluster, utf8proc_option_t form, std::string& text) {
  if (cluster.empty()) return;
  order_marks(cluster);
  const auto count = std::ssize(cluster);
  cluster.push_back(0);  // the UTF-8 is written in place, with a terminator
  const auto bytes = utf8proc_reencode(cluster.data(), count, form);
  TERND_CHECK(bytes > 0);
  text.append(reinterpret_cast<const char*>(cluster.data()), bytes);
  cluster.clear();
}

bool is_ascii_at(std::string_view text, size_t at) {
  return at >= text.size() || static_cast<uint8_t>(text[at]) < 0x80;
}

std::string to_normal_form(std::string_view text, utf8proc_option_t form) {
  std::string result;
  result.reserve(text.size());
  CodePoints cluster;
  while (!text.empty()) {
    // ASCII that is followed by ASCII cannot change, and is copied like an invalid byte.
    const bool is_settled = is_ascii_at(text, 0) && is_ascii_at(text, 1);
    const auto [code, bytes] = is_settled ? Character{} : first_character(text);
    const auto point = static_cast<utf8proc_int32_t>(code);
    if (bytes.empty() || begins_cluster(point)) flush_cluster(cluster, form, result);
    if (bytes.empty()) {
      result += text.front();
    } else {
      append_decomposed(point, cluster);
    }
    text.remove_prefix(std::max<size_t>(bytes.size(), 1));
  }
  flush_cluster(cluster, form, result);
  return result;
}

}  // namespace

std::string to_nfc(std::string_view text) { return to_normal_form(text, kNfcOptions); }

std::string to_nfd(std::string_view text) { return to_normal_form(text, UTF8PROC_STABLE); }

}  // namespace ternd::tokenizer
