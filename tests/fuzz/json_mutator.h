#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ternd::fuzz {

// Changes JSON as a tree, since nearly every change to its bytes is refused by the JSON library
// before it reaches our code.
class JsonMutator {
 public:
  // Every member and item of the seeds can be grafted anywhere.
  explicit JsonMutator(std::span<const std::string> seeds);

  // Nothing if `text` is not JSON.
  std::optional<std::string> mutate(std::string_view text, unsigned seed) const;

 private:
  void collect(std::string_view key, const boost::json::value& value);

  std::vector<std::pair<std::string, boost::json::value>> grafts_;
};

}  // namespace ternd::fuzz
