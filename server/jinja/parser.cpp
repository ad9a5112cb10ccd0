#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "server/jinja/cursor.h"
#include "server/jinja/expression_parser.h"
#include "server/jinja/syntax.h"

namespace ternd::jinja {
namespace {

using Node = decltype(Statement::node);

// A tag's rule starts after its name, and stops before the last `%}` of the statement.
class Parser {
 public:
  explicit Parser(std::string_view source) : cursor_(source), expressions_(cursor_) {}

  // Stops at the name of a tag in `ends`; with none, at the end of the template.
  Block parse_until(std::initializer_list<std::string_view> ends) {
    const Cursor::Nesting nesting(cursor_);
    Block block;
    while (!cursor_.at(Lexeme::Kind::kEnd)) {
      const Lexeme& lexeme = cursor_.next();
      if (lexeme.kind == Lexeme::Kind::kText) {
        block.push_back({lexeme.line, Output{{.line = lexeme.line, .value = Text(lexeme.text)}}});
      } else if (lexeme.kind == Lexeme::Kind::kBeginOutput) {
        block.push_back({lexeme.line, Output{expressions_.parse_tuple()}});
        expect(Lexeme::Kind::kEndOutput, "'}}'");
      } else if (std::any_of(ends.begin(), ends.end(), [&](auto end) { return cursor_.at(end); })) {
        return block;
      } else {
        block.push_back({lexeme.line, parse_tag()});
        expect(Lexeme::Kind::kEndTag, "'%}'");
      }
    }
    if (ends.size() > 0) cursor_.fail_expecting(fmt::format("'{}'", *std::rbegin(ends)));
    return block;
  }

 private:
  void expect(Lexeme::Kind kind, std::string_view spelling) {
    if (!cursor_.at(kind)) cursor_.fail_expecting(spelling);
    cursor_.next();
  }

  Block parse_part(std::initializer_list<std::string_view> ends) {
    cursor_.accept(":");
    expect(Lexeme::Kind::kEndTag, "'%}'");
    return parse_until(ends);
  }

  Block parse_body(std::string_view end) {
    Block body = parse_part({end});
    cursor_.expect(end);
    return body;
  }

  Node parse_tag() {
    const int line = cursor_.line();
    const std::string_view name = cursor_.expect_name();
    if (name == "if") return parse_if();
    if (name == "for") return parse_for();
    if (name == "set") return parse_set();
    if (name == "macro") return parse_macro();
    if (name == "call") return parse_call();
    if (name == "filter") return parse_filter();
    if (name == "with") return parse_with();
    if (name == "do") return Do{expressions_.parse_tuple()};
    // It marks the assistant's text for training, and renders as its content.
    if (name == "generation") return With{.body = parse_body("endgeneration")};
    if (name != "break" && name != "continue")
      fail_at(line, fmt::format("unexpected tag '{}'", name));
    if (!in_loop_) fail_at(line, fmt::format("'{}' is outside a loop", name));
    return name == "break" ? Flow::kBreak : Flow::kContinue;
  }

  If parse_if() {
    If node;
    do {
      node.branches.push_back(
          {expressions_.parse_unconditional_tuple(), parse_part({"elif", "else", "endif"})});
    } while (cursor_.accept("elif"));
    if (cursor_.accept("else")) node.otherwise = parse_part({"endif"});
    cursor_.expect("endif");
    return node;
  }

  For parse_for() {
    For node{.target = expressions_.parse_target()};
    cursor_.expect("in");
    node.items = expressions_.parse_unconditional_tuple();
    if (cursor_.accept("if")) node.condition = expressions_.parse_expression();
    node.recursive = cursor_.accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = parse_part({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (cursor_.accept("else")) node.otherwise = parse_part({"endfor"});
    cursor_.expect("endfor");
    return node;
  }

  Expression parse_filters(Expression subject) {
    while (cursor_.accept("|")) subject = expressions_.parse_filter(std::move(subject));
    return subject;
  }

  Node parse_set() {
    Expression target = expressions_.parse_target();
    if (cursor_.accept("=")) return Set{std::move(target), expressions_.parse_tuple()};
    return Capture{std::move(target), parse_filters(expressions_.make_variable(kBlockText)),
                   parse_body("endset")};
  }

  Capture parse_filter() {
    Expression first = expressions_.parse_filter(expressions_.make_variable(kBlockText));
    return {std::nullopt, parse_filters(std::move(first)), parse_body("endfilter")};
  }

  With parse_with() {
    With node;
    while (!cursor_.at(Lexeme::Kind::kEndTag)) {
      if (!node.assignments.empty()) cursor_.expect(",");
      Expression target = expressions_.parse_target();
      cursor_.expect("=");
      node.assignments.push_back({std::move(target), expressions_.parse_expression()});
    }
    node.body = parse_body("endwith");
    return node;
  }

  void parse_parameters(MacroDefinition& macro) {
    cursor_.expect("(");
    while (!cursor_.accept(")")) {
      auto& parameter = macro.parameters.emplace_back();
      parameter.name = Value::string(cursor_.expect_name());
      if (cursor_.accept("=")) parameter.fallback = expressions_.parse_expression();
      if (!cursor_.at(")")) cursor_.expect(",");
    }
  }

  void parse_macro_body(MacroDefinition& macro, std::string_view end) {
    const Lexeme& start = cursor_.peek();
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro.body = parse_body(end);
    in_loop_ = was_in_loop;
    macro.takes_varargs = cursor_.passed_name("varargs", start);
    macro.takes_kwargs = cursor_.passed_name("kwargs", start);
  }

  MacroDefinition parse_macro() {
    MacroDefinition macro{.name = Value::string(cursor_.expect_name())};
    parse_parameters(macro);
    parse_macro_body(macro, "endmacro");
    return macro;
  }

  CallBlock parse_call() {
    CallBlock node{.caller = {.name = Value::string("caller")}};
    if (cursor_.at("(")) parse_parameters(node.caller);
    node.call = expressions_.parse_expression();
    if (node.call.kind != Expression::Kind::kCall) cursor_.fail_expecting("a call");
    parse_macro_body(node.caller, "endcall");
    return node;
  }

  Cursor cursor_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return Parser(source).parse_until({}); }

}  // namespace ternd::jinja
