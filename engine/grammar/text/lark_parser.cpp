#include "engine/grammar/text/lark_parser.h"

#include <optional>
#include <string>
#include <utility>

#include "engine/grammar/text/regex_parser.h"
#include "engine/grammar/text/rule_names.h"
#include "engine/grammar/text/source_reader.h"

namespace ternd::grammar {
namespace {

// What `%import common` offers.
constexpr std::pair<std::string_view, std::string_view> kCommonTerminals[] = {
    {"DIGIT", R"(\d)"},
    {"HEXDIGIT", R"([\da-fA-F])"},
    {"INT", R"(\d+)"},
    {"SIGNED_INT", R"([+-]?\d+)"},
    {"DECIMAL", R"(\d+\.\d*|\.\d+)"},
    {"FLOAT", R"(\d+[eE][+-]?\d+|(\d+\.\d*|\.\d+)([eE][+-]?\d+)?)"},
    {"SIGNED_FLOAT", R"([+-]?(\d+[eE][+-]?\d+|(\d+\.\d*|\.\d+)([eE][+-]?\d+)?))"},
    {"NUMBER", R"((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)"},
    {"SIGNED_NUMBER", R"([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)"},
    {"ESCAPED_STRING", R"re("([^"\\\n]|\\.)*")re"},
    {"LCASE_LETTER", "[a-z]"},
    {"UCASE_LETTER", "[A-Z]"},
    {"LETTER", "[a-zA-Z]"},
    {"WORD", "[a-zA-Z]+"},
    {"CNAME", R"([a-zA-Z_]\w*)"},
    {"WS_INLINE", R"([ \t]+)"},
    {"WS", R"([ \t\f\r\n]+)"},
    {"CR", R"(\r)"},
    {"LF", R"(\n)"},
    {"NEWLINE", R"((\r?\n)+)"},
    {"SH_COMMENT", "#.*"},
    {"CPP_COMMENT", "//.*"},
    {"C_COMMENT", R"(/\*([^*]|\*+[^*/])*\*+/)"},
    {"SQL_COMMENT", "--.*"}};

bool is_terminal_name(std::string_view name) {
  const size_t letter = name.find_first_not_of('_');
  return letter != std::string_view::npos && name[letter] >= 'A' && name[letter] <= 'Z';
}

// No lexer is built: a terminal may end wherever it matches, so priorities have no effect.
class LarkParser {
 public:
  LarkParser(std::string_view source, Expressions& pool)
      : reader_(source), pool_(pool), names_(reader_, pool), ignored_(pool.rule()) {}

  ExprId parse() && {
    reader_.take("\xef\xbb\xbf");
    for (skip_lines(); !reader_.at_end(); skip_lines()) {
      if (reader_.take("%")) {
        directive();
      } else {
        definition();
      }
      skip_blanks();
      if (!reader_.at_end() && !reader_.sees("\n")) reader_.refuse_next();
    }
    pool_.define(ignored_, pool_.repeat(pool_.any_of(ignorable_), {}));
    return pool_.sequence({ignored_, names_.finish("start")});
  }

 private:
  void skip_blanks() {
    do {
      reader_.take_while(" \t\r");
    } while (reader_.take("\\\n") || reader_.take("\\\r\n"));
    if (reader_.sees("//") || reader_.sees("#")) reader_.take_until("\n");
  }

  void skip_lines() {
    do {
      skip_blanks();
    } while (reader_.take("\n"));
  }

  bool take(std::string_view text) {
    skip_blanks();
    return reader_.take(text);
  }

  void expect(std::string_view text) {
    skip_lines();
    reader_.expect(text);
  }

  std::string_view take_name() {
    skip_blanks();
    const std::string_view name = reader_.take_name("_");
    if (name.empty()) reader_.refuse_next();
    return name;
  }

  void definition() {
    reader_.take_while("?!");
    const size_t begin = reader_.offset();
    const std::string_view name = take_name();
    if (names_.is_defined(name)) reader_.refuse_at(begin, "a second rule named " + quote(name));
    if (reader_.sees("{")) reader_.refuse_at(begin, "a template");
    if (reader_.sees("[")) reader_.refuse("a rule's attributes");
    if (take(".")) reader_.take_while("+-0123456789");
    expect(":");
    is_in_terminal_ = is_terminal_name(name);
    names_.define(name, alternatives());
  }

  void directive() {
    const size_t begin = reader_.offset() - 1;
    const std::string_view name = take_name();
    if (name == "ignore") {
      is_in_terminal_ = true;
      ignorable_.push_back(alternatives());
      return;
    }
    if (name != "import") reader_.refuse_at(begin, "the directive %" + excerpt(name));
    if (!take("common")) reader_.refuse_at(begin, "an import that is not from 'common'");
    if (take("(")) {
      do {
        const std::string_view each = take_name();
        import_terminal(each, each);
      } while (take(","));
      return expect(")");
    }
    expect(".");
    const std::string_view terminal = take_name();
    import_terminal(terminal, take("->") ? take_name() : terminal);
  }

  void import_terminal(std::string_view terminal, std::string_view name) {
    for (const auto& [known, source] : kCommonTerminals) {
      if (known != terminal) continue;
      return names_.define(name, parse_regex(source, RegexUse::kTerminal, pool_));
    }
    reader_.refuse("an import of the unknown terminal " + quote(terminal));
  }

  // A line that starts with a bar belongs to the one before.
  bool take_bar() {
    const size_t begin = reader_.offset();
    skip_lines();
    if (reader_.take("|")) return true;
    reader_.seek(begin);
    return false;
  }

  ExprId alternatives() {
    const SourceReader::Level level(reader_);
    std::vector<ExprId> branches;
    do {
      std::vector<ExprId> items;
      for (skip_blanks(); !reader_.at_end() && !reader_.sees_one_of("|)]\n"); skip_blanks()) {
        if (reader_.take("->")) {
          take_name();  // an alias names a node of the parse tree
        } else {
          items.push_back(repeated(atom()));
        }
      }
      branches.push_back(pool_.sequence(std::move(items)));
    } while (take_bar());
    return pool_.any_of(std::move(branches));
  }

  ExprId repeated(ExprId item) {
    if (!take("~")) {
      const std::optional<Bounds> repeats = reader_.repetition(" \t");
      return repeats ? pool_.repeat(item, *repeats) : item;
    }
    const auto count = [&] {
      skip_blanks();
      const std::optional<int32_t> value = reader_.number();
      if (!value) reader_.refuse_next();
      return *value;
    };
    const int32_t least = count();
    const int32_t most = take("..") ? count() : least;
    if (least > most) reader_.refuse("counts that are out of order");
    return pool_.repeat(item, {least, most});
  }

  ExprId atom() {
    if (reader_.take("(")) return group(")");
    if (reader_.take("[")) return pool_.repeat(group("]"), {0, 1});
    if (reader_.take("\"")) return terminal(literal());
    if (reader_.take("/")) return terminal(regex());
    const std::string_view name = take_name();
    const ExprId rule = names_.use(name);
    return is_terminal_name(name) ? terminal(rule) : rule;
  }

  ExprId group(std::string_view closing) {
    skip_lines();
    const ExprId inner = alternatives();
    expect(closing);
    return inner;
  }

  ExprId terminal(ExprId text) { return is_in_terminal_ ? text : pool_.sequence({text, ignored_}); }

  ExprId literal() {
    const std::u32string text = rest_of_string();
    const bool ignores_case = reader_.take("i");
    if (take("..")) {
      expect("\"");
      const std::u32string last = rest_of_string();
      if (text.size() != 1 || last.size() != 1) reader_.refuse("a range of longer strings");
      return pool_.chars(CharSet::of(text[0], last[0]));
    }
    std::vector<ExprId> parts;
    for (const char32_t code : text) {
      const CharSet set = CharSet::of(code);
      parts.push_back(pool_.chars(ignores_case ? set.in_both_cases() : set));
    }
    return pool_.sequence(std::move(parts));
  }

  // A backslash that starts no escape stands for itself.
  std::u32string rest_of_string() {
    std::u32string text;
    while (!reader_.take("\"")) {
      if (reader_.sees("\n")) reader_.refuse("a string that is not closed");
      const char32_t code = reader_.next();
      text += code == '\\' && reader_.sees_one_of("\"\\nrtfxuU") ? reader_.escaped() : code;
    }
    return text;
  }

  ExprId regex() {
    const size_t begin = reader_.offset() - 1;
    std::string source;
    for (source += reader_.take_until("/\\\n"); reader_.take("\\");
         source += reader_.take_until("/\\\n")) {
      source += '\\';
      if (reader_.sees_one_of("/\\")) source += static_cast<char>(reader_.next());
    }
    reader_.expect("/");
    const std::string_view flags = reader_.take_while("imslux");
    try {
      return parse_regex(source, RegexUse::kTerminal, pool_, flags);
    } catch (const Error& error) {
      pool_.budget().spend(0);
      reader_.refuse_at(begin, fmt::format("a faulty regular expression ({})", error.what()));
    }
  }

  SourceReader reader_;
  Expressions& pool_;
  RuleNames names_;
  ExprId ignored_;  // what may come before, between and after the terminals
  std::vector<ExprId> ignorable_;
  bool is_in_terminal_ = false;
};

}  // namespace

ExprId parse_lark(std::string_view source, Expressions& pool) {
  return LarkParser(source, pool).parse();
}

}  // namespace ternd::grammar
