#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Compressed request bodies. Each function throws a Refusal.
namespace ternd::http {

enum class Coding { kIdentity, kGzip, kZstd };  // kGzip also stands for deflate

// `name` is the value of Content-Encoding.
Coding parse_coding(std::string_view name);

// Keeps none of the bytes, and stops as soon as they exceed `limit`.
size_t decoded_size(Coding coding, std::string_view body, size_t limit);

// `size` is what `decoded_size` gave.
std::string decode(Coding coding, std::string_view body, size_t size);

}  // namespace ternd::http
