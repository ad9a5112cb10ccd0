#include "engine/tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>
#include <new>
#include <string>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "kernels/check.h"

namespace ternd::tokenizer {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// PCRE2's \s also takes U+180E, which Unicode and the models' own tokenizers do not.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  for (const char c : pattern) {
    if (result.ends_with('\\') && (c == 's' || c == 'S')) {
      result += c == 's' ? "p{White_Space}" : "P{White_Space}";
    } else {
      result += c;
    }
  }
  return result;
}

size_t invalid_prefix_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size() && first_character(text.substr(length)).bytes.empty()) ++length;
  return length;
}

}  // namespace

class WordSplitter::Pattern {
 public:
  explicit Pattern(std::string_view pattern) {
    const std::string source = with_unicode_spaces(pattern);
    int error = 0;
    PCRE2_SIZE error_offset = 0;
    code_.reset(pcre2_compile(code_units(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error,
                              &error_offset, nullptr));
    if (!code_) fail("this PCRE2 cannot compile the pre-tokenizer; 10.40 or later is needed");
    // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern instead.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  const pcre2_code* code() const { return code_.get(); }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

// What one thread needs to match.
class WordSplitter::Search {
 public:
  Search() {
    if (!data_ || !context_) throw std::bad_alloc();
    // The default would give up on a run of ten million spaces.
    pcre2_set_match_limit(context_.get(), UINT32_MAX);
  }

  // The bounds of the first match, or the text's end twice. `text` must be valid UTF-8: to check
  // that at each match would take quadratic time.
  std::pair<size_t, size_t> first_match(const Pattern& pattern, std::string_view text) {
    const int result = pcre2_match(pattern.code(), code_units(text), text.size(), 0,
                                   PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0) fail("the text cannot be split into words: PCRE2 error {}", result);
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data_.get());
    TERND_CHECK(bounds[1] > bounds[0]);
    return {bounds[0], bounds[1]};
  }

 private:
  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
};

WordSplitter::WordSplitter(std::span<const std::string_view> patterns) {
  for (const std::string_view pattern : patterns) patterns_.emplace_back(pattern);
}

WordSplitter::~WordSplitter() = default;

void WordSplitter::split(std::string_view text, const WordSink& on_word) const {
  Search search;
  while (!text.empty()) {
    const size_t valid = valid_utf8_prefix(text);
    const size_t invalid = invalid_prefix_length(text.substr(valid));
    split_valid(text.substr(0, valid), 0, search, on_word);
    if (invalid > 0) on_word(text.substr(valid, invalid));
    text.remove_prefix(valid + invalid);
  }
}

void WordSplitter::split_valid(std::string_view text, size_t stage, Search& search,
                               const WordSink& on_word) const {
  if (text.empty()) return;
  if (stage == patterns_.size()) return on_word(text);
  while (!text.empty()) {
    const auto [begin, end] = search.first_match(patterns_[stage], text);
    split_valid(text.substr(0, begin), stage + 1, search, on_word);
    split_valid(text.substr(begin, end - begin), stage + 1, search, on_word);
    text.remove_prefix(end);
  }
}

}  // namespace ternd::tokenizer
