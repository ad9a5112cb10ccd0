#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>

#include "server/reply/constraints/constraint_compiler.h"
#include "server/reply/tool_calls/reply_parser.h"
#include "tests/support/call_forms.h"
#include "tests/support/constraint_walk.h"

namespace ternd::test {

inline constexpr char kEditSchema[] =
    R"({"type": "object", "required": ["path", "code"], "properties": {
    "path": {"type": "string", "maxLength": 6},
    "code": {"type": "string", "minLength": 2, "maxLength": 3},
    "mode": {"enum": ["7", "a\nb"]},
    "line": {"type": ["integer", "null"], "minimum": 1, "maximum": 9},
    "tags": {"type": "array", "items": {"type": "string", "maxLength": 2}, "maxItems": 2}}})";

inline boost::json::value function_tool(const char* name, std::string_view parameters,
                                        bool is_strict = false) {
  const boost::json::object function{
      {"name", name}, {"parameters", boost::json::parse(parameters)}, {"strict", is_strict}};
  return boost::json::object{{"type", "function"}, {"function", function}};
}

inline std::string tagged_call(std::string_view name, std::string_view arguments) {
  return fmt::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name,
                     arguments);
}

class ReplyConstraint : public testing::Test {
 protected:
  static const Tokenizer& tokenizer() {
    static const Tokenizer shared =
        jumbled_tokenizer({"<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>"});
    return shared;
  }

  std::shared_ptr<const Constraint> compile(std::string_view tenant = "") const {
    static const ConstraintCompiler compiler(tokenizer(), [] {
      std::vector<ReplyFormat> formats;
      for (const CallFormPtr& form : all_call_forms()) formats.push_back({form});
      return formats;
    }());
    return compiler.compile(rules, format, tools, tenant);
  }

  bool allows(std::string_view reply) const { return accepts(*compile(), tokenizer(), reply); }

  // The names and arguments that the parser reads back. There may be no text.
  std::vector<std::pair<std::string, std::string>> calls_in(std::string_view reply) const {
    const ToolCatalog catalog(tools);
    std::vector<std::pair<std::string, std::string>> calls;
    for (const auto& piece : ReplyParser(format, rules, catalog).push(reply, Rest::kNothing)) {
      EXPECT_NE(piece.kind, ReplyPiece::Kind::kText);
      if (piece.kind == ReplyPiece::Kind::kCall) calls.emplace_back(piece.text, "");
      if (piece.kind == ReplyPiece::Kind::kArguments) calls.back().second += piece.text;
    }
    return calls;
  }

  ReplyRules rules{.schema_field = "response_format"};
  ReplyFormat format{.calls = tagged_json_form()};
  boost::json::array tools = {function_tool("edit", kEditSchema), function_tool("now", "{}")};
  const std::string edit_call = tagged_call("edit", R"({"path": "a.c", "code": "xy"})");
  const std::string now_call = tagged_call("now", "{}");
};

}  // namespace ternd::test
