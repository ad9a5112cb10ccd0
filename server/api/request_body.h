#pragma once

#include <cstdint>
#include <string_view>

namespace ternd::api {

// An object is often a message, which takes far more memory on its way to a prompt than a number.
inline constexpr int64_t kValuesPerContainer = 10;

// About how many values a body holds, with each object and array counted as `kValuesPerContainer`,
// and with those inside a tool call's `arguments`. It takes no memory, and any bytes.
int64_t count_json_values(std::string_view body);

}  // namespace ternd::api
