#include "server/jinja/template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>
#include <thread>

#include "server/jinja/json.h"
#include "tests/server/jinja/fixtures.h"
#include "tests/support/errors.h"

namespace ternd::jinja {
namespace {

using test::FailsWith;

std::string render(std::string_view source, Map variables = {}, const RenderLimits& limits = {}) {
  const RenderOptions options{.now = test::jinja_fixture_time(), .limits = limits};
  return std::string(Template(source).render(std::move(variables), options).view());
}

auto rendering(const std::string& source, const RenderLimits& limits = {}) {
  return [=] { render(source, {}, limits); };
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

Map with_variable(std::string_view name, Value value) {
  Map variables;
  variables.set(name, std::move(value));
  return variables;
}

TEST(Jinja, RendersTheLanguageAsJinja2Does) {
  const boost::json::value variables = test::jinja_fixture("variables.json");
  std::istringstream lines(test::read_file(test::fixture_path("jinja/language.jsonl")));
  int cases = 0;
  for (std::string line; std::getline(lines, line); ++cases) {
    SCOPED_TRACE(line);
    const boost::json::value entry = boost::json::parse(line);
    const auto run = [&] {
      return render(entry.at(0).as_string(), from_json(variables, Origin::kForeign).entries());
    };
    if (entry.at(1).is_null()) {
      EXPECT_THAT(run, FailsWith("line "));
    } else {
      EXPECT_NO_THROW(EXPECT_EQ(run(), std::string_view(entry.at(1).as_string())));
    }
  }
  EXPECT_GT(cases, 300);
}

TEST(Jinja, ErrorsGiveTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"a\n\n{% if %}", "line 3: expected an expression, found '%}'"},
      {"{% for x in y %}\n\ntext", "line 3: expected 'endfor', found the end of the template"},
      {"{# a\nb #}\r\n{{ 'open }}\n\n", "line 3: the string is not closed"},
      {"\n{% include 'x' %}", "line 2: unexpected tag 'include'"},
      {"{{ 1 -}}\n\n{{ user.name }}", "line 3: 'user' is undefined"},
      {"{{ [1,\n2|nonsense,\n3] }}", "line 2: there is no filter 'nonsense'"},
      {"{% macro m() %}\n{{ 1 / 0 }}\n{% endmacro %}\n{{ m() }}", "line 2: division by zero"},
      {"{% macro m() %}\nx\n{% endmacro %}\n{{ m() + 1 }}", "line 4: expected a string"},
      {"\n{{ raise_exception('No\nway.') }}", "line 2: No way."},
  };
  for (const auto& [source, message] : cases) EXPECT_THAT(rendering(source), FailsWith(message));
}

TEST(Jinja, IntegerOverflowIsAnError) {
  const std::string prelude = "{% set max = 9223372036854775807 %}{% set min = -max - 1 %}";
  for (const std::string expression : {"max + 1", "min - 1", "max * 2", "-min", "min|abs",
                                       "min // -1", "2 ** 63", "3 ** max", "1e19|int"}) {
    EXPECT_THAT(rendering(prelude + "{{ " + expression + " }}"), FailsWith("64 bits"))
        << expression;
  }
  EXPECT_THAT(rendering("{{ 9223372036854775808 }}"), FailsWith("too large"));
  EXPECT_EQ(render(prelude + "{{ min % -1 }} {{ 'abc'[max:min:min] }} {{ '%d' % min }}"),
            "0 c -9223372036854775808");
}

TEST(Jinja, RefusesDeeplyNestedSource) {
  constexpr int kDepth = 5'000;
  for (const char* opening : {"(", "[", "{1:", "-", "not ", "f(", "x[", "1 if 1 else "}) {
    EXPECT_THAT(rendering("{{ " + repeated(opening, kDepth) + "1" + repeated("}", 2 * kDepth)),
                FailsWith("nested too deeply"))
        << opening;
  }
  for (const char* suffix : {".a", "|trim", "()", "[0]", " if 1"}) {
    EXPECT_THAT(rendering("{{ x" + repeated(suffix, kDepth) + " }}"),
                FailsWith("nested too deeply"))
        << suffix;
  }
  EXPECT_THAT(rendering(repeated("{% if 1 %}", kDepth)), FailsWith("nested too deeply"));
  EXPECT_THAT(rendering("{% set " + repeated("(", kDepth) + " %}"), FailsWith("nested too deeply"));
}

TEST(Jinja, LongChainsAreNotNesting) {
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5'000) + " }}"), "5000");
  EXPECT_EQ(render("{{ 0" + repeated(" or 0", 5'000) + " or 2 }}"), "2");
  EXPECT_EQ(render("{% if 0 %}" + repeated("{% elif 0 %}", 5'000) + "{% else %}x{% endif %}"), "x");
}

TEST(Jinja, RefusesEndlessRecursionAndCyclicData) {
  const std::string cycles = "{% set a, b = [], [] %}{% do a.append(a), b.append(b) %}";
  for (const std::string& source : {
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           std::string("{% macro m(a=m()) %}{% endmacro %}{{ m() }}"),
           std::string("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
           std::string("{{ 'a'|map(*['map'] * 1500) }}"),
           cycles + "{{ a }}",
           cycles + "{{ a|tojson }}",
           cycles + "{{ a == b }}",
           cycles + "{{ a < b }}",
       }) {
    EXPECT_THAT(rendering(source), FailsWith("nested too deeply")) << source;
  }
}

TEST(Jinja, FreesDeepDataWithoutRecursion) {
  EXPECT_EQ(render("{% set ns = namespace(v=0) %}{% for i in range(100000) %}"
                   "{% set ns.v = [{1: (ns.v,)}] %}{% endfor %}done"),
            "done");
}

TEST(Jinja, StopsAtTheStepLimit) {
  for (const char* source : {
           "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
           "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}",
           "{% set s = 'a' * 9999 %}{% for i in range(9999) %}{{ 'b' in s }}{% endfor %}",
           ("{% set n = namespace(a=[], b=[]) %}{% for i in range(60) %}"
            "{% set n.a, n.b = [n.a, n.a], [n.b, n.b] %}{% endfor %}{{ n.a == n.b }}"),
       }) {
    EXPECT_THAT(rendering(source, {.steps = 200'000}), FailsWith("200000 steps")) << source;
  }
  EXPECT_THAT(rendering("{{ 'a' * 2 ** 62 }}"), FailsWith("steps"));
}

TEST(Jinja, StopsAtTheMemoryLimit) {
  for (const char* source : {
           ("{% set n = namespace(s='a') %}{% for i in range(60) %}{% set n.s = n.s + n.s %}{% "
            "endfor %}"),
           "{% set l = [1] %}{% for x in l %}{% do l.append(x) %}{% endfor %}",
           "{% for i in range(9999) %}{{ 'a' * 999 }}{% endfor %}",
           "{{ [1] * 2 ** 62 }}",
           "{{ [1]|batch(2 ** 62, 0) }}",
           "{{ [1]|slice(2 ** 62) }}",
           "{{ '%9999999d' % 1 }}",
           "{{ ('a' * 9999).replace('a', 'b' * 9999) }}",
       }) {
    EXPECT_THAT(rendering(source, {.memory_bytes = 1 << 20}), FailsWith("memory")) << source;
  }
}

TEST(Jinja, FreedMemoryDoesNotCountAgainstTheLimit) {
  EXPECT_EQ(render("{% for i in range(999) %}{% set s = 'abcd' * 999 %}{% endfor %}done", {},
                   {.memory_bytes = 1 << 20}),
            "done");
}

TEST(Jinja, CyclesAreFreedWhetherOrNotRenderingFails) {
  for (const std::string source : {
           "{% set l = [x] %}{% do l.append(l) %}",
           "{% set d = {1: x} %}{% do d.update(self=d) %}",
           "{% set ns = namespace(x=x) %}{% set ns.self = [ns] %}",
           "{% macro m() %}{% endmacro %}",
           "{% for i in [x] %}{% do loop.changed(loop) %}{% endfor %}",
           ("{% set ns = namespace() %}{% for i in [1] if x %}{% set ns.l = loop %}{% endfor %}"
            "{% set l = ns.l %}"),
       }) {
    SCOPED_TRACE(source);
    const Value probe = Value::string("probe");
    render(source, with_variable("x", probe));
    EXPECT_THROW(render(source + "{{ 1 / 0 }}", with_variable("x", probe)), Error);
    EXPECT_EQ(probe.object().use_count(), 1);
  }
}

TEST(Jinja, GatheringInANamespaceTakesLinearWork) {
  constexpr int kTurns = 20'000;
  const Value turn = Text(repeated("x", 100), Origin::kForeign);
  const std::string text = render(
      "{% set ns = namespace(text='', seen=[]) %}{% for turn in turns %}"
      "{% set ns.text = ns.text + turn + '.' %}{% set ns.seen = ns.seen + [turns[loop.index0]] %}"
      "{% endfor %}{{ ns.text|length }} {{ ns.seen|length }}",
      with_variable("turns", Values(kTurns, turn)), {.steps = 100 * kTurns});
  EXPECT_EQ(text, "2020000 20000");
}

// The output, with «» around its foreign parts.
std::string render_marked(std::string_view source, std::string_view foreign) {
  const Text text = Template(source).render(with_variable("x", Text(foreign, Origin::kForeign)));
  std::string marked(text.view());
  for (auto range = text.foreign().rbegin(); range != text.foreign().rend(); ++range) {
    marked.insert(range->end, "»").insert(range->begin, "«");
  }
  return marked;
}

TEST(Jinja, ForeignTextIsFollowedThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"s", "<« é\"b\n»>"},
      {"x ~ x ~ 1", "« é\"b\n é\"b\n»1"},
      {"'<' + x|trim + '>'", "<«é\"b»>"},
      {"s[2:] ~ s[:2]", "«é\"b\n»><« »"},
      {"s|reverse", ">«\nb\"é »<"},
      {"s|upper", "<« É\"B\n»>"},
      {"s.split('\"')|join('-')", "<« é»-«b\n»>"},
      {"s|replace('b', '!')", "<« é\"»!«\n»>"},
      {"'a-b'.replace('-', x[1])", "a«é»b"},
      {"s|indent(1)", "<« é\"b»\n >"},
      {"s|e", "&lt;« é&#34;b\n»&gt;"},
      {"{x[1]: s}|tojson", R"({"«é»": "<« é\"b\n»>"})"},
      {"[s]", R"(['<« é"b\n»>'])"},
      {"'[%s|%3s]' % (x[3], x[1])", "[«b»|  «é»]"},
      {"('{}' ~ x[3]).format(x[1] ~ '.')", "«é».«b»"},
      {"x[1] * 2", "«éé»"},
      {"m(x[1])", "(«é»)"},
  };
  const std::string prelude = "{% set s = '<' + x + '>' %}{% macro m(a) %}({{ a }}){% endmacro %}";
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(render_marked(prelude + "{{ " + expression + " }}", " é\"b\n"), expected)
        << expression;
  }
}

TEST(Jinja, MalformedUtf8PassesThrough) {
  const std::string bytes = "\x80 a\xFF\xE6\x97";
  EXPECT_EQ(render("{{ x|trim }}|{{ x|list|join }}|{{ x|length }}|{{ x|tojson }}",
                   with_variable("x", Text(bytes))),
            bytes + "|" + bytes + "|5|\"" + bytes + "\"");
}

TEST(Jinja, ThreadsShareATemplate) {
  const Template shared(
      "{% set ns = namespace(s='>') %}{% for i in range(2000) %}"
      "{% set ns.s = ns.s + x %}{% endfor %}{{ ns.s }}");
  std::vector<std::jthread> threads;
  for (const char* letter : {"a", "b", "c"}) {
    threads.emplace_back([&shared, letter] {
      EXPECT_EQ(shared.render(with_variable("x", Text(letter))).view(),
                ">" + repeated(letter, 2000));
    });
  }
}

}  // namespace
}  // namespace ternd::jinja
