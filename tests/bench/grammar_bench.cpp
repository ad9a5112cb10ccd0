// The cost of constrained decoding on a real vocabulary: preparing a request with many tools, and
// each token's mask.
#include <fmt/core.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <chrono>
#include <cstdlib>
#include <numeric>

#include "engine/base/error.h"
#include "engine/gguf/file.h"
#include "server/chat/chat_template.h"
#include "server/reply/constraints/constraint_compiler.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

namespace json = boost::json;

constexpr int kTools = 60;
constexpr int kRounds = 20;

constexpr char kParameters[] = R"({"type": "object", "required": ["path", "edits"], "properties": {
  "path": {"type": "string", "maxLength": 4096},
  "mode": {"enum": ["replace", "insert", "delete"]},
  "line": {"type": "integer", "minimum": 1},
  "weight": {"anyOf": [{"type": "number", "minimum": 0, "maximum": 1}, {"type": "null"}]},
  "content": {"type": "string", "maxLength": 65536},
  "edits": {"type": "array", "maxItems": 100, "items": {
    "type": "object", "required": ["old", "new"], "additionalProperties": false,
    "properties": {"old": {"type": "string", "minLength": 1, "maxLength": 40},
                   "new": {"type": "string", "maxLength": 65536}, "all": {"type": "boolean"}}}},
  "labels": {"type": "object", "additionalProperties": {"type": "string"}}}})";

constexpr char kArguments[] = R"({"path": "src/日本語/main.c", "mode": "replace", "line": 120,
  "weight": 1, "content": "int main(void) {\n\tputs(\"héllo <b>\");\n\treturn a < 0;\n}\n",
  "edits": [{"old": "return 1;", "new": "return EXIT_FAILURE;", "all": true},
            {"old": "colour", "new": "color"}], "labels": {"why": "tidy up", "by": "agent"}})";

template <typename Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void report(std::string_view name, std::vector<double> times) {
  std::sort(times.begin(), times.end());
  fmt::print("{:<34}{:>8}{:>10.3f}{:>10.3f}{:>10.3f}\n", name, times.size(),
             std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size()),
             times[times.size() / 2], times.back());
}

json::array make_tools() {
  json::array tools;
  for (int i = 0; i < kTools; ++i) {
    json::value parameters = json::parse(kParameters);
    json::object& properties = parameters.at("properties").as_object();
    properties["line"].as_object()["maximum"] = 1000 + 37 * i;
    for (int j = 0; j < 4; ++j) {
      properties[fmt::format("option_{}_{}", i, j)] = json::object{{"type", "boolean"}};
    }
    for (auto& property : properties) {
      property.value().as_object()["description"] =
          fmt::format("The {} that editor {} applies to its file.", std::string(property.key()), i);
    }
    const json::object function{
        {"name", fmt::format("edit_{}", i)},
        {"description",
         "Changes a file in the workspace. Read the file first, keep its indentation, "
         "and prefer several small edits to rewriting it. Fails if `old` is absent."},
        {"parameters", parameters},
        {"strict", true}};
    tools.push_back(json::object{{"type", "function"}, {"function", function}});
  }
  return tools;
}

std::string make_call(const CallFormPtr& form) {
  const json::value arguments = json::parse(kArguments);
  if (form == tagged_json_form()) {
    return fmt::format("<tool_call>\n{{\"name\": \"edit_42\", \"arguments\": {}}}\n</tool_call>",
                       json::serialize(arguments));
  }
  std::string call = "<tool_call>\n<function=edit_42>\n";
  for (const auto& [key, value] : arguments.as_object()) {
    call +=
        fmt::format("<parameter={}>\n{}\n</parameter>\n", std::string(key),
                    value.is_string() ? std::string(value.get_string()) : json::serialize(value));
  }
  return call + "</function>\n</tool_call>";
}

// One time for each token of the reply: its mask, and the step over it.
std::vector<double> time_masks(const Constraint& constraint, const std::vector<Token>& reply) {
  std::vector<double> times;
  for (int round = 0; round < kRounds; ++round) {
    const auto cursor = constraint.start();
    for (const Token token : reply) {
      times.push_back(milliseconds([&] {
        const bool is_allowed = (cursor->allowed()[token / 64] >> token % 64 & 1) != 0;
        if (!is_allowed || !cursor->advance(token)) fail("token {} was refused", token);
      }));
    }
  }
  return times;
}

constexpr char kPatterns[] = R"re({"type": "object", "properties": {
  "id": {"type": "string", "format": "uuid"},
  "email": {"type": "string", "format": "email", "pattern": "^(?!\\.)(?!.*\\.\\.)\\S+@\\S+$"},
  "site": {"type": "string", "format": "uri", "maxLength": 2083},
  "price": {"type": "string", "pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"},
  "title": {"type": "string", "pattern": "^[A-Z].{0,199}$"},
  "note": {"type": "string", "pattern": "\\S", "maxLength": 500},
  "minutes": {"type": "integer", "multipleOf": 15},
  "days": {"type": "array", "uniqueItems": true, "items": {"enum": ["Mon", "Tue", "Wed"]}},
  "labels": {"type": "object", "patternProperties": {"^x-[a-z]+$": {"type": "string"}}}}})re";

constexpr char kPatternValues[] = R"({"id": "123e4567-e89b-12d3-a456-426614174000",
  "email": "ada.lovelace@example.org", "site": "https://example.org/notes/engine?page=2",
  "price": "1249.50", "title": "A sketch of the analytical engine, with notes by the translator",
  "note": "The engine weaves algebraic patterns just as the loom weaves flowers and leaves.",
  "minutes": 135, "days": ["Wed", "Mon"], "labels": {"x-topic": "history"}})";

constexpr char kPatch[] = R"(*** Begin Patch
*** Update File: src/main.c
@@ int main(void) {
-  puts("hello");
+  if (argc < 2) return usage(argv[0]);
+  printf("héllo, %s\n", argv[1]);
   return 0;
*** Add File: docs/usage.md
+# Usage
+Give the program a name, and it greets whoever has that name.
*** End Patch
)";

constexpr char kProgramRules[] = R"g(root ::= statement+
statement ::= (name ws "=" ws sum ";" | "if" ws "(" sum ")" ws "{" ws statement* "}" | note) ws
sum ::= sum ws [-+*/<>] ws value | value
value ::= name | [0-9]+ | "\"" [^"\n]* "\"" | name? "(" (sum ("," ws sum)*)? ")"
name ::= [a-zA-Z_] [a-zA-Z0-9_.]*
note ::= "//" [^\n]* "\n"
ws ::= [ \n]*)g";

constexpr char kProgram[] = R"(// Work out what the customer owes.
total = price * (count + spare) - discount(customer.level, 15);
if (total > limit) {
  message = format("The order is over the limit by %d", total - limit);
  total = min(total, limit);
}
)";

// The first reply makes the tables, and the later ones find them kept.
void time_own_automata(const ConstraintCompiler& compiler, const Tokenizer& tokenizer) {
  using enum TextGrammar::Syntax;
  const auto time = [&](const std::string& name, const ReplyRules& rules, std::string_view text) {
    std::shared_ptr<const Constraint> constraint;
    const double compiling =
        milliseconds([&] { constraint = compiler.compile(rules, {}, {}, name); });
    const std::vector<Token> reply = tokenizer.encode(text);
    const std::vector<double> times = time_masks(*constraint, reply);
    report("mask, " + name, times);
    report("  in the first reply", {times.begin(), times.begin() + std::ssize(reply)});
    report("  compile", {compiling});
  };
  time("patterns and formats", {.schema = json::parse(kPatterns), .strict_schema = true},
       json::serialize(json::parse(kPatternValues)));
  time("regex", {.grammar = TextGrammar{kRegex, R"((Yes|No), because [^.\n]{10,300}\.)"}},
       "Yes, because the engine can arrange and combine its numerical quantities exactly as if "
       "they were letters or any other general symbols.");
  time("patch in Lark",
       {.grammar = TextGrammar{kLark, test::read_file(test::fixture_path("fuzz") / "patch.lark")}},
       kPatch);
  time("program in recursive GBNF", {.grammar = TextGrammar{kGbnf, kProgramRules}}, kProgram);
}

void run(const char* vocabulary, const char* template_file) {
  const Tokenizer tokenizer(gguf::File::open(vocabulary).metadata());
  const ChatTemplate chat_template(test::read_file(template_file), tokenizer);
  const Conversation conversation{.messages = {{.role = Role::kUser, .content = "Fix main.c."}},
                                  .tools = make_tools()};
  fmt::print("{} tokens; {} tools of {} bytes in all\n", tokenizer.size(), kTools,
             json::serialize(conversation.tools).size());
  fmt::print("{:<34}{:>8}{:>10}{:>10}{:>10}\n", "milliseconds", "samples", "mean", "median", "max");

  std::optional<ConstraintCompiler> compiler;
  report("index the vocabulary", {milliseconds([&] { compiler.emplace(tokenizer); })});

  const ReplyRules required{.tool_choice = ToolChoice::kRequired};
  std::vector<double> whole;
  std::vector<double> compiling;
  std::vector<double> cached;
  for (int round = 0; round < kRounds; ++round) {
    ChatPrompt prompt;
    const auto compile = [&] {  // for a new tenant each round, so that the cache has nothing
      compiler->compile(required, prompt.format, conversation.tools, std::to_string(round));
    };
    whole.push_back(milliseconds([&] { prompt = chat_template.render(conversation); }));
    whole.back() += compiling.emplace_back(milliseconds(compile));
    cached.push_back(milliseconds(compile));
  }
  report("render, tokenize and compile", whole);
  report("  of which compile", compiling);
  report("  compile, from the cache", cached);

  const auto masks = [&](const ReplyRules& rules, const CallFormPtr& form,
                         const std::string& reply) {
    return time_masks(*compiler->compile(rules, {form}, conversation.tools, ""),
                      tokenizer.encode(reply));
  };
  report("mask, response schema", masks({.schema = json::parse(kParameters)}, nullptr,
                                        json::serialize(json::parse(kArguments))));
  report("mask, any JSON object", masks({.schema = json::object{{"type", "object"}}}, nullptr,
                                        json::serialize(conversation.tools[0])));
  report("mask, required call in JSON",
         masks(required, tagged_json_form(), make_call(tagged_json_form())));
  report("mask, prose and call in parameters",
         masks({}, parameter_form(), "I will fix it.\n\n" + make_call(parameter_form())));
  time_own_automata(*compiler, tokenizer);
}

}  // namespace
}  // namespace ternd

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "usage: grammar_bench MODEL_OR_VOCABULARY.gguf TEMPLATE.jinja\n");
    return EXIT_FAILURE;
  }
  try {
    ternd::run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "grammar_bench: {}\n", error.what());
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
