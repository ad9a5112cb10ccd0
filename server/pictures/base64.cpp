#include "server/pictures/base64.h"

#include <openssl/evp.h>

#include <climits>

namespace ternd::pictures {

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits;
  digits.reserve(text.size() + 3);
  for (const char digit : text) {
    if (digit == ' ' || (digit >= '\t' && digit <= '\r')) continue;
    digits += digit == '-' ? '+' : digit == '_' ? '/' : digit;
  }
  digits.resize(digits.find_last_not_of('=') + 1);
  if (digits.size() % 4 == 1 || digits.size() > INT_MAX - 3 ||
      digits.find('=') != std::string::npos) {
    return std::nullopt;
  }
  const size_t size = digits.size() * 3 / 4;
  while (digits.size() % 4 != 0) digits += '=';
  std::string bytes(digits.size() / 4 * 3, '\0');
  const int written = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                      reinterpret_cast<const unsigned char*>(digits.data()),
                                      static_cast<int>(digits.size()));
  if (written != std::ssize(bytes)) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace ternd::pictures
