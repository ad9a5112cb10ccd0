#pragma once

#include <optional>
#include <string>
#include <string_view>

// How vocabularies write down the bytes of their tokens.
namespace ternd::tokenizer {

inline constexpr std::string_view kSpaceMark = "\u2581";

// Byte-level BPE gives each byte a printable character. Other characters stand for themselves.
std::string byte_level_bytes(std::string_view spelling);

// SentencePiece writes kSpaceMark for a space.
std::string restore_spaces(std::string_view spelling);

// The byte of a spelling such as "<0x0A>".
std::optional<char> fallback_byte(std::string_view spelling);

}  // namespace ternd::tokenizer
