#pragma once

#include <optional>
#include <string_view>

namespace ternd {

// Returns the source of chatml, llama2, llama3, mistral or gemma, and nothing for any other name.
std::optional<std::string_view> named_template(std::string_view name);

}  // namespace ternd
