#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// Cuts a stream of text before the first stop string to be completed; of several that end at one
// byte, before the longest. It holds back only a tail that could still become a stop string, and
// takes linear time for each of them.
class StopMatcher {
 public:
  // Empty strings are ignored.
  explicit StopMatcher(std::span<const std::string> stops);

  // Returns the text that is now known to come before any stop string, and nothing once stopped.
  std::string push(std::string_view text);

  // Call this at the end of the stream. It returns the tail that was held back.
  std::string finish();

  bool stopped() const { return !stop_.empty(); }
  std::string_view stop() const { return stop_; }  // the one that was completed

 private:
  // A Knuth-Morris-Pratt search for one string.
  struct Search {
    void advance(char byte);
    size_t extend(size_t length, char byte) const;

    std::string pattern;
    std::vector<size_t> border;  // [i]: the longest proper prefix that ends pattern[0..i]
    size_t matched = 0;          // the longest prefix that ends the stream
  };

  std::string_view held() const;

  std::vector<Search> searches_;
  std::string stop_;
};

}  // namespace ternd
