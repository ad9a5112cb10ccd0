#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"

namespace ternd::tokenizer {

// SentencePiece's normaliser: a table of replacements, which is usually a form of NFKC. The file
// has a u32 count of bytes, that many bytes of a double-array trie, and then NUL-ended strings.
class CharacterMap {
 public:
  // Without a table, nothing is replaced. Throws an Error for one that is cut short.
  explicit CharacterMap(const gguf::Metadata& metadata);

  // Bytes that are not UTF-8 count as U+FFFD, and the result is valid.
  std::string apply(std::string_view bytes) const;

 private:
  void append_cluster(std::string_view cluster, std::string& result) const;
  std::optional<std::string_view> shortest_match(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace ternd::tokenizer
