#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace ternd::tokenizer {

// Cuts text into the words within which tokens are merged. Safe to use from many threads.
class WordSplitter {
 public:
  using WordSink = std::function<void(std::string_view word)>;

  // Each pattern cuts the words of the one before, into its matches and the gaps between them.
  explicit WordSplitter(std::span<const std::string_view> patterns);
  ~WordSplitter();

  // The words make up the whole text. A run of bytes that are not UTF-8 is a word of its own.
  void split(std::string_view text, const WordSink& on_word) const;

 private:
  class Pattern;
  class Search;

  void split_valid(std::string_view text, size_t stage, Search& search,
                   const WordSink& on_word) const;

  std::vector<Pattern> patterns_;
};

}  // namespace ternd::tokenizer
