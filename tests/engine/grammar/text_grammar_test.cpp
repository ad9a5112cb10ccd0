#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/grammar/text/rule_compiler.h"
#include "tests/engine/grammar/compile_schema.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd::test {
namespace {

using Syntax = TextGrammar::Syntax;

std::shared_ptr<const Constraint> compile_text(const TextGrammar& source,
                                               const grammar::TextForm& form = {},
                                               std::string_view written = "") {
  grammar::Grammar rules;
  grammar::WorkBudget budget;
  const grammar::NodeId root = add_text_grammar(source, form, rules, budget);
  EXPECT_LT(rules.memory(), grammar::WorkBudget::kOfRequest);
  return make_constraint(std::move(rules), root, json_index(), "", written);
}

std::shared_ptr<const Constraint> compile_rules(std::string rules) {
  return compile_text(TextGrammar::of_rules(std::move(rules)));
}

std::string times(int count, std::string_view text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(TextGrammars, ARegexOrAChoiceIsTheWholeText) {
  expect_texts(*compile_text({Syntax::kRegex, R"((?i)(?!ab)[a-c]{2}|x.\d+?)"}), {"aC", "X\r12"},
               {"ab", "AB", "acx", " ac", "x\n1"});
  expect_texts(*compile_text({Syntax::kChoice, "", {"", "a.", "a.é"}}), {"", "a.", "a.é"},
               {"a", "ab"});
}

TEST(TextGrammars, GbnfHasAllItsNotation) {
  expect_texts(*compile_rules("\xef\xbb\xbf# a comment\r\nroot ::= (\r\n  a-b | # another\r\n"
                              R"(  "\x41\u00e9\U0001F600\"\\\n" ) [^\]0-9-]? .{ 1, 2 })"
                              "\r\na-b ::= | \"x\"{2} \"y\"{1,}"),
               {"1", "xxyy12", "Aé😀\"\\\nz\n"}, {"", "xy12", "-12", "]12", "xxy123"});
}

TEST(TextGrammars, CountsAreNotWrittenOut) {
  const auto text = compile_rules(R"(root ::= "<" ([^>\\] | "\\" .){100,50000} ">")");
  expect_texts(*text, {"<" + times(50, "é\\>") + ">", "<" + times(50'000, "a") + ">"},
               {"<" + times(99, "\\a") + ">", "<" + times(50'001, "a") + ">"});
  expect_texts(*compile_rules(R"(root ::= ("a"+ "b"? | "<" root ">"){2,1000000})"),
               {"aa", "ab<aa>"}, {"ab", "<aa>"});
}

TEST(TextGrammars, AnyRecursionIsTaken) {
  const char* const sums = R"g(root ::= root "+" term | term
                               term ::= product | "1" | "(" root ")"
                               product ::= empty term "*" "1"
                               empty ::= "" | empty)g";
  expect_texts(*compile_rules(sums), {"1", "1+1*1*1+(1+1)*1"}, {"", "1+", "1**1", "(1"});
  expect_texts(*compile_rules(R"(root ::= a  a ::= b | "x"  b ::= a "y"? | (root*)*)"),
               {"", "xyyx"}, {"z"});
  expect_texts(*compile_rules(R"(root ::= "a" odd | ""  odd ::= "b" root)"), {times(30'000, "ab")},
               {"aba"});
}

// Tried one by one, these alternatives would give 4 to the power of the depth readings.
TEST(TextGrammars, AlternativesThatBeginAlikeDoNotMultiply) {
  const auto sums = compile_rules(R"g(root ::= term "+" root | term
                                      term ::= atom "*" term | atom
                                      atom ::= "(" root ")" | "(" root "," root ")" | "1")g");
  expect_texts(*sums, {times(40, "(") + "1" + times(10, ")+1)*1,1))")}, {});
}

TEST(TextGrammars, AnAmbiguousGrammarTakesEveryTokenOfItsMasks) {
  const auto constraint =
      compile_rules(R"(root ::= root root | [abn]+ root? "e"? | "" | root " ")");
  const auto cursor = constraint->start();
  std::mt19937 random(1);
  for (int step = 0; step < 12; ++step) {
    std::vector<Token> allowed = tokens_in(cursor->allowed(), json_tokenizer());
    std::erase_if(allowed, [](Token token) { return json_tokenizer().is_control(token); });
    ASSERT_FALSE(allowed.empty());
    std::shuffle(allowed.begin(), allowed.end(), random);
    for (size_t i = 1; i < std::min<size_t>(allowed.size(), 4); ++i) {
      ASSERT_TRUE(cursor->advance(allowed[i]));
      cursor->rewind(1);
    }
    ASSERT_TRUE(cursor->advance(allowed[0]));
  }
  EXPECT_TRUE(cursor->advance(*json_tokenizer().eos()));
}

TEST(TextGrammars, ASearchThatIsCutShortLeavesEveryWayOpen) {
  std::string rules = "root ::= \"~\"";
  for (int i = 0; i < 900; ++i)
    rules = fmt::format("root ::= [^~{}] root \"{}\" |{}", i, i, rules.substr(8));
  const auto constraint = compile_rules(rules);
  const auto cursor = constraint->start();
  ASSERT_TRUE(feed_bytes(*cursor, "a"));
  const std::vector<Token> allowed = tokens_in(cursor->allowed(), json_tokenizer());
  EXPECT_LT(allowed.size(), 1500U) << "the search was not cut short";
  for (Token byte = 0; byte < 0x80; ++byte) EXPECT_THAT(allowed, testing::Contains(byte));
}

TEST(TextGrammars, MasksAreExact) {
  expect_exact_masks(*compile_rules(R"(root ::= " "? ([^{}] | "{" root "}")* "." [a-n]{2,70})"),
                     " a{é.ab}.abe");
  // Most of these states share their tables.
  expect_exact_masks(*compile_text({Syntax::kRegex, "a.{0,30}1"}), "a" + times(15, "b ") + "1");
}

TEST(TextGrammars, LarkHasOpenAisNotation) {
  const auto list = compile_rules(R"(// a comment
?start: "["  [item ("," item)~0..2] "]"  -> list  # another
      | "none"i
!item.2: WORD | NUM | /x\/y/i | "0".."1"~2 "b"
%import common.WORD
%import common.SIGNED_INT -> NUM
%import common (WS, LF)
%ignore WS)");
  expect_texts(*list, {"[]", " [ ab , -12,X/y ]\n", "NoNe", "[01b]"},
               {"[a b]", "[a,b,c,d]", "[- 1]", "no ne", "[012b]"});
}

TEST(TextGrammars, APatchCanBeWrittenBareOrInJson) {
  const TextGrammar patch = TextGrammar::of_rules(read_file(fixture_path("fuzz") / "patch.lark"));
  const auto with_line = [](std::string_view line) {
    return fmt::format("*** Begin Patch\n*** Update File: a.c\n@@\n+{}\n*** End Patch\n", line);
  };
  expect_texts(*compile_text(patch, {.forbidden = {"</end>"}}), {with_line("\"</end\r")},
               {with_line("a\nb"), with_line("a</end>b")});
  expect_texts(*compile_text(patch, grammar::TextForm::json()),
               {R"(*** Begin Patch\n*** Add File: \"é\"\n+\t\\\n*** End Patch)"}, {with_line("")});
}

TEST(TextGrammars, WhatIsWrittenIsTheStartOfTheText) {
  const TextGrammar nested = TextGrammar::of_rules(R"(root ::= "<" root ">" | "é")");
  expect_texts(*compile_text(nested, {}, "<<"), {"é>>", "<é>>>"}, {"é", "<é>"});
  EXPECT_THAT([&] { compile_text(nested, {}, "<è>"); }, FailsWith("from character 2 on: 'è>'"));
}

TEST(TextGrammars, AFaultIsNamedWithItsPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"root ::= a\nb ::= \"x\"", "the undefined name 'a' at line 1, column 10"},
      {"a ::= \"x\"", "no rule named 'root'"},
      {"root ::= \"x", "an unexpected end"},
      {"root ::= \"x\")", "an unexpected ')' at column 13"},
      {"root ::= \"\\q\"", "the unknown escape \\q"},
      {"root ::= \"x\"{3,2}", "out of order"},
      {"root ::= <think>", "a reference to a token"},
      {"root ::= root \"x\"", "no text matches it"},
      {"root ::= \"\xff\"", "not UTF-8"},
      {"start: A\nA: /(?=a)a/", "(it has a look-ahead at column 1) at line 2, column 4"},
      {"start: A\n%declare A", "the directive %declare"},
      {"%import python.NAME", "not from 'common'"},
      {"list{x}: x", "a template"},
      {"start: \"a\"\nstart: \"b\"", "a second rule named 'start'"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { compile_rules(entry.first); }, FailsWith(entry.second));
  }
  EXPECT_THAT([] { compile_text({Syntax::kChoice}); }, FailsWith("no text matches it"));
}

// Rule i is `body`, with each @ the next rule.
std::string chain_of_rules(int count, std::string_view body) {
  std::string rules = fmt::format("root ::= r0\nr{} ::= \"a\" | \"<\" root \">\"\n", count);
  for (int i = 0; i < count; ++i) {
    rules += fmt::format("r{} ::= ", i);
    for (const char byte : body)
      rules += byte == '@' ? fmt::format("r{}", i + 1) : std::string{byte};
    rules += '\n';
  }
  return rules;
}

TEST(TextGrammars, CompilingIsBounded) {
  expect_texts(*compile_rules(chain_of_rules(10'000, "@")), {"<a>"}, {"aa"});
  expect_texts(*compile_rules("root ::= \"a\"" + times(10'000, "?")), {"", "a"}, {"aa"});
  EXPECT_TRUE(feed_bytes(*compile_rules(chain_of_rules(60, "@ @"))->start(), times(100, "a")));
  expect_texts(*compile_rules(R"(root ::= [ab]* "a" [ab]{40})"), {"bba" + times(40, "b")},
               {"aab" + times(40, "a")});
  EXPECT_THAT([] { compile_rules(chain_of_rules(3000, "@ \"+\" @ | @")); }, FailsWith("too large"));
  EXPECT_THAT([] { compile_rules("root ::= " + times(5000, "(")); }, FailsWith("nested"));
}

}  // namespace
}  // namespace ternd::test
