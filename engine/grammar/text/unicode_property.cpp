#include "engine/grammar/text/unicode_property.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cctype>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "engine/base/utf8.h"

namespace ternd::grammar {
namespace {

// Far below the time of a scan, which each property needs only once in the life of the process.
constexpr size_t kCostOfScan = size_t{1} << 20;

// PCRE2 knows categories only by their short names.
constexpr std::pair<std::string_view, std::string_view> kCategoryNames[] = {
    {"letter", "l"},      {"uppercaseletter", "lu"}, {"lowercaseletter", "ll"},
    {"mark", "m"},        {"number", "n"},           {"decimalnumber", "nd"},
    {"punctuation", "p"}, {"symbol", "s"},           {"separator", "z"}};

// Case and separators do not count in a name. Empty if it has a byte that no name has.
std::string plain_property_name(std::string_view name) {
  std::string plain;
  for (const uint8_t byte : name) {
    if (byte == '_' || byte == '-' || byte == ' ') continue;
    if (byte >= 0x80 || (std::isalpha(byte) == 0 && byte != '=')) return "";
    plain += static_cast<char>(std::tolower(byte));
  }
  for (const std::string_view prefix : {"generalcategory=", "gc="}) {
    if (plain.starts_with(prefix)) plain.erase(0, prefix.size());
  }
  for (const auto& [spelled_out, brief] : kCategoryNames) {
    if (plain == spelled_out) return std::string(brief);
  }
  return plain;
}

std::string every_character() {
  std::string text;
  for (const CharRange& range : CharSet::all().ranges()) {
    for (char32_t each = range.first; each <= range.last; ++each) append_utf8(text, each);
  }
  return text;
}

// PCRE2 has the tables but no way to list them, so it is run over a text of every character.
std::optional<CharSet> scan_for_property(const std::string& name) {
  const std::string source = "\\p{" + name + "}+";
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF, &error,
                    &error_offset, nullptr),
      pcre2_code_free);
  if (!code) return std::nullopt;
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  static const std::string text = every_character();
  const auto code_at = [&](size_t offset) {
    return offset == text.size() ? kLastChar + 1
                                 : first_character(std::string_view(text).substr(offset)).code;
  };
  std::vector<CharRange> ranges;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
  for (size_t offset = 0;
       pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), offset,
                   PCRE2_NO_UTF_CHECK, match.get(), nullptr) > 0;
       offset = found[1]) {
    ranges.push_back({code_at(found[0]), code_at(found[1]) - 1});
  }
  return CharSet(std::move(ranges));
}

}  // namespace

const CharSet* find_unicode_property(std::string_view name, WorkBudget& budget) {
  static std::mutex mutex;
  static std::map<std::string, CharSet> known;
  const std::string plain = plain_property_name(name);
  {
    const std::lock_guard lock(mutex);
    if (const auto found = known.find(plain); found != known.end()) return &found->second;
  }
  budget.spend(kCostOfScan);
  std::optional<CharSet> set = scan_for_property(plain);
  if (!set) return nullptr;
  const std::lock_guard lock(mutex);
  return &known.try_emplace(plain, std::move(*set)).first->second;
}

}  // namespace ternd::grammar
