#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"

namespace ternd::tokenizer {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kDigitPattern = R"(\p{N})";

// What a value of `tokenizer.ggml.pre` means.
struct SplitRule {
  std::vector<std::string_view> names;  // the usual one first
  // Each pattern cuts the words that the one before it gave. They are spelled as in tokenizer.json,
  // because the converter recognises a rule by comparing them.
  std::vector<std::string_view> patterns;
  bool ignore_merges = false;  // a word that is in the vocabulary is one token
  bool adds_bos = false;       // unless the file says otherwise
  bool adds_eos = false;       // likewise
  bool composes = false;       // text is put in NFC first, unless the file says otherwise
};

// GGUF has no standard key for a normaliser. The converter writes this one.
inline constexpr std::string_view kComposesKey = "tokenizer.ggml.normalize_nfc";

std::span<const SplitRule> split_rules();

// Throws an Error for an unknown name.
const SplitRule& find_split_rule(std::string_view name);

// Returns the rule that the file names, or else its architecture's, or else throws an Error.
const SplitRule& split_rule_of(const gguf::Metadata& metadata);

}  // namespace ternd::tokenizer
