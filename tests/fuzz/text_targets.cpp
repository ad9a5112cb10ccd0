#include <boost/json/parse.hpp>
#include <random>
#include <set>

#include "kernels/check.h"
#include "server/chat/chat_template.h"
#include "server/jinja/json.h"
#include "server/jinja/template.h"
#include "server/reply/constraints/constraint_compiler.h"
#include "server/reply/tool_calls/reply_parser.h"
#include "tests/fuzz/target.h"
#include "tests/server/chat/chat_tokenizer.h"
#include "tests/support/call_forms.h"
#include "tests/support/files.h"

namespace ternd::fuzz {
namespace {

std::vector<std::string> templates() {
  std::vector<std::string> sources;
  for (const std::string& line : seed_lines("../jinja/language.jsonl")) {
    sources.emplace_back(boost::json::parse(line).at(0).as_string());
  }
  for (const char* call :
       {"[CALLS]{{ c.function.name }}[ID]{{ c.id }}[ARGS]{{ c.function.arguments|tojson }}",
        "<call>\n<use={{ c.function.name }}>{% for k, v in c.function.arguments.items() %}"
        "<key>{{ k }}</key>\n{{ v }}\n</｜value>{% endfor %}</use></call>"}) {
    sources.push_back(std::string("{{ tools }}{% for m in messages %}<turn>"
                                  "<mind>{{ m.reasoning_content }}</mind><say>{{ m.content }}"
                                  "{% for c in m.tool_calls %}") +
                      call + "{% endfor %}<end>{% endfor %}");
  }
  return sources;
}

// Whatever form is learnt from a template has a grammar.
void learn_from_template(std::string_view source) {
  // Probes run under the server's wide limits, within which these could work for minutes.
  for (const char* costly : {"range", "macro", "recursive", "*"}) {
    if (source.find(costly) != std::string_view::npos) return;
  }
  static const Tokenizer tokenizer = test::chat_tokenizer();
  static const ConstraintCompiler compiler(tokenizer);
  const Conversation conversation = test::conversation_full_of("text");
  const ReplyFormat format = ChatTemplate(source, tokenizer).render(conversation).format;
  static std::set<std::string> compiled;  // each form's automata are kept for good
  if (compiled.size() == 2000 || !compiled.insert(reply_markup(format)).second) return;
  const ReplyRules rules{.tool_choice = ToolChoice::kRequired, .reasoning_budget = 1};
  compiler.compile(rules, format, conversation.tools, "")->start()->allowed();
}

void render_template(std::string_view source) {
  static const boost::json::value variables =
      boost::json::parse(test::read_file(test::fixture_path("jinja/variables.json")));
  jinja::Template(source).render(jinja::from_json(variables, jinja::Origin::kForeign).entries(),
                                 {.limits = {.steps = 20'000, .memory_bytes = 4 << 20}});
  if (source.find("messages") != std::string_view::npos) learn_from_template(source);
}

constexpr std::string_view kCatalog = R"([{"function": {"name": "now"}},
  {"function": {"name": "edit", "parameters": {"properties": {"path": {"type": "string"},
    "line": {"type": "integer"}, "all": {"type": "boolean"}, "list": {"type": "array"},
    "note": {"type": ["string", "null"]}}}}}])";

std::vector<std::string> replies() {
  return {
      ("<think>\nhm\n</think>\n\nSure. <tool_call>\n<function=edit>\n<parameter=path>\na\"é\n"
       "</parameter>\n<parameter=list>\n[1, {\"a\": null}]\n</parameter>\n<parameter=all>\nTrue\n"
       "</parameter>\n<parameter=note>\nnull\n</parameter>\n</function>\n</tool_call>\n<tool_call>"
       "\n<function=now>\n</function>\n</tool_call> done"),
      ("<tool_call>\n{\"name\": \"edit\", \"arguments\": {\"line\": -1.5e3, \"path\": "
       "\"\\u00e9\\n\"}}\n</tool_call><tool_call>{\"arguments\": \"{}\", \"name\": \"now\"}"),
      R"({"type": "function", "name": "edit", "parameters": {"all": true}}; {"name": "now"})",
      R"(```json [{'name': 'edit', 'arguments': {line: "7", path: 1, 'list': "[None,]",}}] ```)",
      R"([CALLS][{"name": "now", "arguments": {}, "id": "1"}, {"name": "edit", "line": 1}])",
      ("<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.edit<|channel|>"
       "commentary json<|message|>{\"line\": \"1\"}<|end|><|channel|>final<|message|>b"),
      "[CALLS]edit[ID]1[ARGS]{}<call>edit:0<sep>{path:<q>a<q>}</call><tools>",
      ("<｜calls><｜use name=\"edit\"><｜arg name=\"path\" text=\"yes\">a\n<｜arg name=\"line\" "
       "text=\"no\">1</｜arg></｜use></｜calls>")};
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
  const ReplyRules rules{.tool_choice = size % 7 == 0 ? ToolChoice::kRequired : ToolChoice::kAuto,
                         .parallel_calls = size % 5 != 0};
  const Rest end = size % 2 == 0 ? Rest::kNothing : Rest::kCutOff;
  std::vector<ReplyFormat> formats = {
      {channel_form(), static_cast<Thinking>(size % 3), {.has_channels = true}}};
  for (const CallFormPtr& form : test::all_call_forms()) {
    ReplyFormat format{form, static_cast<Thinking>(size % 3)};
    if (size % 11 == 0) format.turn = {"[MIND]", "So:", "<say>", "</say>"};
    format.turn.has_control_tags = size % 13 < 4;
    formats.push_back(format);
  }
  for (const ReplyFormat& format : formats) {
    TERND_CHECK(parse_reply(reply, format, rules, end, 0) ==
                parse_reply(reply, format, rules, end, size));
  }
}

}  // namespace

Target jinja_target() { return {"jinja", render_template, templates}; }

Target tool_call_target() { return {"tool_calls", split_reply, replies}; }

}  // namespace ternd::fuzz
