#include "engine/grammar/text/gbnf_parser.h"

#include <optional>
#include <utility>

#include "engine/grammar/text/rule_names.h"
#include "engine/grammar/text/source_reader.h"

namespace ternd::grammar {
namespace {

// A rule ends where the next one begins, so it may be broken into lines anywhere.
class GbnfParser {
 public:
  GbnfParser(std::string_view source, Expressions& pool)
      : reader_(source), pool_(pool), names_(reader_, pool) {}

  ExprId parse() && {
    reader_.take("\xef\xbb\xbf");
    for (skip_blanks(); !reader_.at_end();) {
      const std::string_view name = take_name();
      if (name.empty()) reader_.refuse_next();
      skip_blanks();
      reader_.expect("::=");
      names_.define(name, alternatives());
    }
    return names_.finish("root");
  }

 private:
  static constexpr std::string_view kBlanks = " \t\r\n";

  std::string_view take_name() { return reader_.take_name("-_"); }

  void skip_blanks() {
    for (reader_.take_while(kBlanks); reader_.sees("#"); reader_.take_while(kBlanks)) {
      reader_.take_until("\r\n");
    }
  }

  bool sees_next_rule() {
    const size_t begin = reader_.offset();
    const bool has_name = !take_name().empty();
    skip_blanks();
    const bool is_rule = has_name && reader_.sees("::=");
    reader_.seek(begin);
    return is_rule;
  }

  ExprId alternatives() {
    const SourceReader::Level level(reader_);
    std::vector<ExprId> branches;
    do {
      std::vector<ExprId> items;
      skip_blanks();
      while (!reader_.at_end() && !reader_.sees_one_of("|)") && !sees_next_rule()) {
        items.push_back(repeated(atom()));
      }
      branches.push_back(pool_.sequence(std::move(items)));
    } while (reader_.take("|"));
    return pool_.any_of(std::move(branches));
  }

  ExprId repeated(ExprId item) {
    for (;;) {
      skip_blanks();
      const std::optional<Bounds> repeats = reader_.repetition(kBlanks);
      if (!repeats) return item;
      item = pool_.repeat(item, *repeats);
    }
  }

  ExprId atom() {
    if (reader_.take("\"")) return literal();
    if (reader_.take("[")) return bracketed_class();
    if (reader_.take(".")) return pool_.chars(CharSet::all());
    if (reader_.take("(")) {
      const ExprId inner = alternatives();
      reader_.expect(")");
      return inner;
    }
    if (reader_.sees("<") || reader_.sees("!<")) {
      reader_.refuse("a reference to a token (write its text in quotes instead)");
    }
    const std::string_view name = take_name();
    if (name.empty()) reader_.refuse_next();
    return names_.use(name);
  }

  ExprId literal() {
    std::vector<ExprId> parts;
    while (!reader_.take("\"")) parts.push_back(pool_.chars(CharSet::of(character())));
    return pool_.sequence(std::move(parts));
  }

  ExprId bracketed_class() {
    const bool is_negated = reader_.take("^");
    std::vector<CharRange> ranges;
    while (!reader_.take("]")) {
      pool_.budget().spend(64);
      const char32_t first = character();
      ranges.push_back({first, !reader_.sees("-]") && reader_.take("-") ? character() : first});
    }
    const CharSet set(std::move(ranges));
    return pool_.chars(is_negated ? ~set : set);
  }

  char32_t character() { return reader_.take("\\") ? reader_.escaped() : reader_.next(); }

  SourceReader reader_;
  Expressions& pool_;
  RuleNames names_;
};

}  // namespace

ExprId parse_gbnf(std::string_view source, Expressions& pool) {
  return GbnfParser(source, pool).parse();
}

}  // namespace ternd::grammar
