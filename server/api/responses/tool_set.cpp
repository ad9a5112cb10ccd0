#include "server/api/responses/tool_set.h"

#include <fmt/core.h>

#include <optional>

#include "server/api/chat_fields.h"
#include "server/chat/builtin_tools.h"

namespace ternd::api::responses {
namespace {

namespace json = boost::json;

// A namespace's name is bounded because each of its tools repeats it.
constexpr size_t kMaxNamespaceBytes = 256;

// Codex's namespaces may bring the separator with them, as in mcp__files__.
std::string joined_name(std::string_view name_space, std::string_view name) {
  const bool needs_separator = !name_space.empty() && !name_space.ends_with("__");
  return fmt::format("{}{}{}", name_space, needs_separator ? "__" : "", name);
}

std::optional<TextGrammar> input_grammar(const Field& format) {
  const std::string_view type = format["type"].string_or("text");
  if (type == "text") return std::nullopt;
  if (type != "grammar") format["type"].refuse("must be text or grammar");
  const std::string_view syntax = format["syntax"].string_or("lark");
  if (syntax != "lark" && syntax != "regex") format["syntax"].refuse("must be lark or regex");
  using Syntax = TextGrammar::Syntax;
  return TextGrammar{.syntax = syntax == "lark" ? Syntax::kLark : Syntax::kRegex,
                     .definition = std::string(format["definition"].string())};
}

// A model that is held to a grammar writes better if it has read it.
json::object free_text_schema(const Field& format) {
  std::string description = "The whole input, as plain text.";
  if (format["type"].string_or("text") == "grammar") {
    description += fmt::format(" It must match this {} grammar:\n{}",
                               format["syntax"].string_or("lark"), format["definition"].string());
  }
  json::object properties;
  properties[kInputParameter] = json::object{{"type", "string"}, {"description", description}};
  return {{"type", "object"},
          {"properties", std::move(properties)},
          {"required", json::array(1, json::string(kInputParameter))}};
}

}  // namespace

std::string flat_name(const Field& field) {
  return joined_name(field["namespace"].string_or(""), field["name"].string());
}

void ToolSet::add(const Field& list) {
  for (const Field& tool : list) {
    if (tool["type"].string_or("") != "namespace") {
      add_tool(tool, "", "");
      continue;
    }
    const std::string_view name_space = tool["name"].string();
    if (name_space.size() > kMaxNamespaceBytes) {
      tool["name"].refuse(fmt::format("may have up to {} bytes", kMaxNamespaceBytes));
    }
    const Field members = tool["tools"];
    for (size_t j = 0; j < members.size(); ++j) {
      add_tool(members.item(j), name_space, j == 0 ? tool["description"].string_or("") : "");
    }
  }
}

std::string ToolSet::introduce(const Field& list) {
  const size_t known = functions_.size();
  add(list);
  std::string text;
  for (size_t i = known; i < functions_.size(); ++i) {
    introduced_.emplace(tool_name(functions_[i]));
    append_line(text, introduce_tool(functions_[i]));
  }
  return text;
}

void ToolSet::add_tool(const Field& tool, std::string_view name_space, std::string_view preface) {
  const std::string_view type = tool["type"].string_or("function");
  if (type != "function" && type != "custom") return;
  const ToolIdentity identity{std::string(name_space), std::string(tool["name"].string()),
                              type == "custom"};
  const std::string flat = joined_name(name_space, identity.name);
  json::object entry = function_tool(tool, tool["parameters"]);
  json::object& function = entry["function"].as_object();
  function["name"] = flat;
  if (!preface.empty()) {
    std::string description(preface);
    append_line(description, tool["description"].string_or(""));
    function["description"] = description;
  }
  if (identity.is_custom) {
    grammars_.erase(flat);
    if (auto grammar = input_grammar(tool["format"])) grammars_.emplace(flat, std::move(*grammar));
    function["parameters"] = free_text_schema(tool["format"]);
  }

  const auto [found, is_new] = entries_.try_emplace(flat, Entry{identity, functions_.size()});
  if (found->second.identity != identity) tool["name"].refuse("clashes with another tool's");
  if (is_new) functions_.emplace_back(nullptr);
  functions_[found->second.index] = std::move(entry);
}

ToolIdentity ToolSet::identify(const std::string& flat) const {
  const auto found = entries_.find(flat);
  return found != entries_.end() ? found->second.identity : ToolIdentity{.name = flat};
}

}  // namespace ternd::api::responses
