#include "engine/tokenizer/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/tokenizer/text_encoder.h"

namespace ternd::tokenizer {
namespace {

// NFKC's longest replacement, that of U+FDFA, takes 33.
constexpr size_t kMaxReplacementBytes = 64;

std::string read_table(const gguf::Metadata& metadata) {
  const gguf::Value* value = metadata.find(kCharacterMapKey);
  if (value == nullptr) return {};
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(value)) {
    return {bytes->begin(), bytes->end()};
  }
  if (const auto* bytes = std::get_if<std::vector<int8_t>>(value)) {
    return {bytes->begin(), bytes->end()};
  }
  fail("{} must be an array of bytes", kCharacterMapKey);
}

std::string repaired(std::string_view bytes) {
  return is_valid_utf8(bytes) ? std::string(bytes) : to_valid_utf8(bytes);
}

uint32_t children_offset(uint32_t unit) { return (unit >> 10) << ((unit & 512) >> 6); }

}  // namespace

CharacterMap::CharacterMap(const gguf::Metadata& metadata) {
  const std::string table = read_table(metadata);
  if (table.empty()) return;
  uint32_t trie_bytes = 0;
  if (table.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, table.data(), sizeof trie_bytes);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > table.size() - sizeof trie_bytes) {
    fail("{} is damaged: its {} bytes hold no table of {}", kCharacterMapKey, table.size(),
         trie_bytes);
  }
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), table.data() + sizeof trie_bytes, trie_bytes);
  replacements_ = table.substr(sizeof trie_bytes + trie_bytes);
}

// Hugging Face's tokenizers look up each short grapheme cluster whole, and the characters of any
// other one by one. SentencePiece itself takes the longest match anywhere.
std::string CharacterMap::apply(std::string_view bytes) const {
  std::string valid = repaired(bytes);
  if (units_.empty()) return valid;
  const std::string_view text = valid;
  std::string result;
  size_t cluster_begin = 0;
  utf8proc_int32_t previous = 0;
  utf8proc_int32_t state = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    const auto point = static_cast<utf8proc_int32_t>(character.code);
    if (at > 0 && utf8proc_grapheme_break_stateful(previous, point, &state)) {
      append_cluster(text.substr(cluster_begin, at - cluster_begin), result);
      cluster_begin = at;
    }
    previous = point;
    at += character.bytes.size();
  }
  append_cluster(text.substr(cluster_begin), result);
  return repaired(result);  // a damaged table may hold any bytes
}

void CharacterMap::append_cluster(std::string_view cluster, std::string& result) const {
  constexpr size_t kMaxWholeBytes = 5;
  if (const auto whole =
          cluster.size() <= kMaxWholeBytes ? shortest_match(cluster) : std::nullopt) {
    result += *whole;
    return;
  }
  while (!cluster.empty()) {
    const std::string_view character = first_character(cluster).bytes;
    result += shortest_match(character).value_or(character);
    cluster.remove_prefix(character.size());
  }
}

// An index that leads out of a damaged table matches nothing.
std::optional<std::string_view> CharacterMap::shortest_match(std::string_view text) const {
  constexpr uint32_t kLabelBits = 0x800000FF;
  constexpr uint32_t kEndsMatch = 256;
  uint32_t place = children_offset(units_[0]);
  for (const char byte : text) {
    const auto label = static_cast<uint8_t>(byte);
    place ^= label;
    if (label == 0 || place >= units_.size() || (units_[place] & kLabelBits) != label) break;
    const uint32_t unit = units_[place];
    place ^= children_offset(unit);
    if ((unit & kEndsMatch) == 0) continue;
    if (place >= units_.size()) break;
    const size_t begin = units_[place] & 0x7FFFFFFF;
    if (begin >= replacements_.size()) break;
    const auto rest = std::string_view(replacements_).substr(begin, kMaxReplacementBytes);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

}  // namespace ternd::tokenizer
