#include <boost/json/parse.hpp>
#include <random>

#include "kernels/check.h"
#include "server/jinja/json.h"
#include "server/jinja/template.h"
#include "server/reply/tool_calls/reply_parser.h"
#include "tests/fuzz/target.h"
#include "tests/support/files.h"

namespace ternd::fuzz {
namespace {

std::vector<std::string> templates() {
  std::vector<std::string> sources;
  for (const std::string& line : seed_lines("../jinja/language.jsonl")) {
    sources.emplace_back(boost::json::parse(line).at(0).as_string());
  }
  return sources;
}

void render_template(std::string_view source) {
  static const boost::json::value variables =
      boost::json::parse(test::read_file(test::fixture_path("jinja/variables.json")));
  jinja::Template(source).render(jinja::from_json(variables, jinja::Origin::kForeign).entries(),
                                 {.limits = {.steps = 20'000, .memory_bytes = 4 << 20}});
}

constexpr std::string_view kCatalog = R"([{"function": {"name": "now"}},
  {"function": {"name": "edit", "parameters": {"properties": {"path": {"type": "string"},
    "line": {"type": "integer"}, "all": {"type": "boolean"}, "list": {"type": "array"},
    "note": {"type": ["string", "null"]}}}}}])";

std::vector<std::string> replies() {
  return {
      "<think>\nhm\n</think>\n\nSure. <tool_call>\n<function=edit>\n<parameter=path>\na\"é\n"
      "</parameter>\n<parameter=list>\n[1, {\"a\": null}]\n</parameter>\n<parameter=all>\nTrue\n"
      "</parameter>\n<parameter=note>\nnull\n</parameter>\n</function>\n</tool_call>\n<tool_call>"
      "\n<function=now>\n</function>\n</tool_call> done",
      "<tool_call>\n{\"name\": \"edit\", \"arguments\": {\"line\": -1.5e3, \"path\": "
      "\"\\u00e9\\n\"}}\n</tool_call><tool_call>{\"arguments\": \"{}\", \"name\": \"now\"}",
      R"({"type": "function", "name": "edit", "parameters": {"all": true}}; {"name": "now"})"};
}

// Neighbouring pieces of one kind are joined. Without a seed, the reply comes whole.
std::vector<ReplyPiece> parse_reply(std::string_view reply, const ReplyFormat& format,
                                    const ReplyRules& rules, Rest end, size_t seed) {
  static const ToolCatalog tools(boost::json::parse(kCatalog).as_array());
  ReplyParser parser(format, rules, tools);
  std::vector<ReplyPiece> joined;
  const auto join = [&](const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      if (joined.empty() || joined.back().kind != piece.kind) joined.push_back({piece.kind});
      joined.back().text += piece.text;
    }
  };
  for (std::minstd_rand random(seed); !reply.empty();) {
    const std::string_view part = seed == 0 ? reply : reply.substr(0, 1 + random() % 7);
    join(parser.push(part));
    reply.remove_prefix(part.size());
  }
  join(parser.push({}, end));
  return joined;
}

// A stream says what the whole reply says. The reply's length picks the other settings.
void split_reply(std::string_view reply) {
  const size_t size = reply.size();
  const ReplyRules rules{.parallel_calls = size % 5 != 0};
  const Rest end = size % 2 == 0 ? Rest::kNothing : Rest::kCutOff;
  for (const CallSyntax syntax :
       {CallSyntax::kTaggedJson, CallSyntax::kParameters, CallSyntax::kBareJson}) {
    const ReplyFormat format{syntax, static_cast<Thinking>(size % 3)};
    TERND_CHECK(parse_reply(reply, format, rules, end, 0) ==
                parse_reply(reply, format, rules, end, size));
  }
}

}  // namespace

Target jinja_target() { return {"jinja", render_template, templates}; }

Target tool_call_target() { return {"tool_calls", split_reply, replies}; }

}  // namespace ternd::fuzz
