#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ternd::http {

// Any thread may call it. The bits are not fit for secrets.
uint64_t random_bits();

// `prefix` and 32 random hexadecimal digits.
std::string random_id(std::string_view prefix);

}  // namespace ternd::http
