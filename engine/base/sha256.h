#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ternd {

using Sha256 = std::array<uint8_t, 32>;

// The digest of the parts, one after another.
Sha256 sha256_of(std::initializer_list<std::span<const std::byte>> parts);
Sha256 sha256_of(std::string_view text);

// Two digits for each byte, in lower case.
std::string to_hex(std::span<const uint8_t> bytes);

// Gives nothing unless `text` is 64 hexadecimal digits.
std::optional<Sha256> sha256_from_hex(std::string_view text);

}  // namespace ternd
