#pragma once

#include <boost/json/value.hpp>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "server/reply/tool_calls/reply_parser.h"

namespace ternd {

// The reply as a list: ["reasoning", TEXT], ["text", TEXT], or [NAME, ARGUMENTS] for a call.
inline boost::json::array parsed_reply(const ReplyFormat& format, const boost::json::array& tools,
                                       const std::vector<std::string_view>& parts,
                                       const ReplyRules& rules = {}) {
  using Kind = ReplyPiece::Kind;
  const ToolCatalog catalog(tools);
  ReplyParser parser(format, rules, catalog);
  std::vector<ReplyPiece> joined;
  for (size_t i = 0; i <= parts.size(); ++i) {
    for (const auto& piece :
         i < parts.size() ? parser.push(parts[i]) : parser.push({}, Rest::kNothing)) {
      if (joined.empty() || joined.back().kind != piece.kind) joined.push_back({piece.kind});
      joined.back().text += piece.text;
    }
  }
  boost::json::array list;
  for (const auto& [kind, text] : joined) {
    if (kind == Kind::kCall) {
      list.push_back(boost::json::array{text, nullptr});
    } else if (kind == Kind::kArguments) {
      list.back().at(1) = try_parse_json(text, 9).value_or(boost::json::value(text));
    } else {
      list.push_back(boost::json::array{kind == Kind::kText ? "text" : "reasoning", text});
    }
  }
  return list;
}

}  // namespace ternd
