#include "server/api/anthropic/tools.h"

#include <fmt/core.h>

#include "server/api/chat_fields.h"
#include "server/chat/builtin_tools.h"

namespace ternd::api::anthropic {
namespace {

// Clients run these tools, but only Anthropic's own models know their parameters.
bool has_built_in_schema(std::string_view type) {
  return type.starts_with("bash_") || type.starts_with("text_editor_") ||
         type.starts_with("computer_") || type.starts_with("memory_");
}

}  // namespace

Tools::Tools(const Field& list) {
  bool relies_on_hosted_search = false;
  for (const Field& tool : list) {
    const std::string_view type = tool["type"].string_or("custom");
    if (type == "custom" || tool["input_schema"]) {
      functions_.emplace_back(function_tool(tool, tool["input_schema"]));
      if (!tool["defer_loading"].boolean_or(false)) continue;
      deferred_.emplace(tool["name"].string());
      unseen_.emplace(tool["name"].string(), functions_.size() - 1);
    } else if (has_built_in_schema(type)) {
      tool["type"].refuse_unsupported("the model needs the tool's 'input_schema'");
    }
    relies_on_hosted_search = relies_on_hosted_search || type.starts_with("tool_search_tool_");
  }
  // ternd does not run Anthropic's tool search, so the model could never find a deferred tool.
  if (relies_on_hosted_search) {
    deferred_.clear();
    unseen_.clear();
  }
}

std::string Tools::refer_to(std::string_view name) {
  const auto found = unseen_.find(name);
  if (found == unseen_.end()) return fmt::format("Tool: {}", name);
  return introduce_tool(functions_[unseen_.extract(found).mapped()]);
}

}  // namespace ternd::api::anthropic
