#pragma once

#include <optional>
#include <string_view>

namespace ternd {

// The source of chatml, llama2, llama3, mistral or gemma. Nothing for any other name.
std::optional<std::string_view> named_template(std::string_view name);

}  // namespace ternd
