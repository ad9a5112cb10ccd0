#include "engine/grammar/text/regex_parser.h"

#include <optional>
#include <utility>

#include "engine/base/quote.h"
#include "engine/grammar/text/source_reader.h"
#include "engine/grammar/text/unicode_property.h"

namespace ternd::grammar {
namespace {

// A class of characters, as each of the two dialects reads it.
struct ClassReadings {
  CharSet ecma;
  CharSet python;

  static ClassReadings of(const CharSet& set) { return {set, set}; }
  ClassReadings operator~() const { return {~ecma, ~python}; }
};

const ClassReadings& white_space() {
  static const CharSet ascii = CharSet::of('\t', '\r') | CharSet::of(' ');
  static const ClassReadings spaces = {ascii | CharSet({{0xa0, 0xa0},
                                                        {0x1680, 0x1680},
                                                        {0x2000, 0x200a},
                                                        {0x2028, 0x2029},
                                                        {0x202f, 0x202f},
                                                        {0x205f, 0x205f},
                                                        {0x3000, 0x3000},
                                                        {0xfeff, 0xfeff}}),
                                       ascii};
  return spaces;
}

const ClassReadings& line_breaks() {
  static const ClassReadings breaks = {CharSet({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}),
                                       CharSet::of('\n')};
  return breaks;
}

class RegexParser {
 public:
  RegexParser(std::string_view source, RegexUse use, Expressions& pool)
      : reader_(source), use_(use), pool_(pool), is_anchored_(use == RegexUse::kWholeText) {}

  ExprId parse(std::string_view flags) && {
    set_flags(flags);
    const ExprId root = alternatives();
    if (!reader_.at_end()) reader_.refuse_next();
    return root;
  }

 private:
  using enum Expr::Kind;

  // These last until the end of the group that they are set in.
  struct Mode {
    bool ignores_case = false;
    bool dot_takes_all = false;
    bool is_negated = false;  // inside an odd number of (?!)
  };

  void set_flags(std::string_view flags) {
    bool is_on = true;
    for (const char flag : flags) {
      if (flag == '-') {
        is_on = false;
      } else if (flag == 'i') {
        mode_.ignores_case = is_on;
      } else if (flag == 's') {
        mode_.dot_takes_all = is_on;
      } else if (flag != 'u' && flag != 'a') {
        reader_.refuse("the flag " + quote({&flag, 1}));
      }
    }
  }

  ExprId alternatives() {
    const SourceReader::Level level(reader_);
    const bool was_anchored = is_anchored_;
    bool are_anchored = true;
    std::vector<ExprId> branches;
    do {
      is_anchored_ = was_anchored;
      std::vector<ExprId> items;
      while (!reader_.at_end() && !reader_.sees_one_of("|)")) {
        if (const std::optional<ExprId> item = atom()) items.push_back(repeated(*item));
      }
      branches.push_back(pool_.sequence(std::move(items)));
      are_anchored = are_anchored && is_anchored_;
    } while (reader_.take("|"));
    is_anchored_ = are_anchored;
    return pool_.any_of(std::move(branches));
  }

  ExprId repeated(ExprId item) {
    const std::optional<Bounds> repeats = reader_.repetition("");
    if (!repeats) return item;
    if (reader_.sees("+")) reader_.refuse("a possessive quantifier");
    reader_.take("?");  // a lazy quantifier matches the same texts
    return pool_.repeat(item, *repeats);
  }

  // Returns nothing for what only changes the mode.
  std::optional<ExprId> atom() {
    const size_t begin = reader_.offset();
    if (reader_.repetition("")) reader_.refuse_at(begin, "a quantifier with nothing to repeat");
    if (reader_.take("(")) return group(begin);
    if (reader_.take("^") || reader_.take("\\A")) return anchor(kStart, begin, begin == 0);
    if (reader_.take("$") || reader_.take("\\z") || reader_.take("\\Z")) {
      return anchor(kEnd, begin, reader_.at_end());
    }
    if (reader_.sees("\\b") || reader_.sees("\\B")) reader_.refuse("a word boundary");
    if (reader_.take(".")) {
      return chars(mode_.dot_takes_all ? ClassReadings::of(CharSet::all()) : ~line_breaks());
    }
    if (reader_.take("[")) return chars(bracketed_class());
    if (const std::optional<ClassReadings> named = named_class()) return chars(*named);
    return chars(ClassReadings::of(cased(CharSet::of(character()))));
  }

  std::optional<ExprId> anchor(Expr::Kind kind, size_t begin, bool is_outermost) {
    if (use_ == RegexUse::kTerminal) {
      if (!is_outermost) reader_.refuse_at(begin, "an anchor inside a terminal");
      return std::nullopt;
    }
    is_anchored_ = is_anchored_ || kind == kStart;
    return pool_.add({.kind = kind});
  }

  std::optional<ExprId> group(size_t begin) {
    const Mode outer = mode_;
    if (reader_.take("?=")) return look_ahead(kAhead, begin);
    if (reader_.take("?!")) return look_ahead(kNotAhead, begin);
    if (reader_.sees("?<=") || reader_.sees("?<!")) reader_.refuse_at(begin, "a look-behind");
    if (reader_.sees("?P=")) reader_.refuse_at(begin, "a back-reference");
    if (reader_.sees("?>")) reader_.refuse_at(begin, "an atomic group");
    if (reader_.take("?<") || reader_.take("?P<")) {
      reader_.take_until(">)");
      reader_.expect(">");
    } else if (reader_.take("?")) {
      const std::string_view flags = reader_.take_name("-");
      set_flags(flags);
      if (!flags.empty() && reader_.take(")")) return std::nullopt;
      if (!reader_.take(":")) reader_.refuse_at(begin, "an unknown kind of group");
    }
    return rest_of_group(outer);
  }

  ExprId rest_of_group(Mode outer) {
    const ExprId inner = alternatives();
    reader_.expect(")");
    mode_ = outer;
    return inner;
  }

  ExprId look_ahead(Expr::Kind kind, size_t begin) {
    if (use_ == RegexUse::kTerminal) reader_.refuse_at(begin, "a look-ahead");
    if (!is_anchored_) reader_.refuse_at(begin, "a look-ahead that does not follow ^");
    const Mode outer = mode_;
    mode_.is_negated = mode_.is_negated != (kind == kNotAhead);
    return pool_.add({.kind = kind, .children = {rest_of_group(outer)}});
  }

  ClassReadings bracketed_class() {
    const bool is_negated = reader_.take("^");
    std::vector<CharRange> listed;
    ClassReadings all;
    // Only ECMA-262 has an empty class.
    if (use_ != RegexUse::kSearch && reader_.take("]")) listed.push_back({']', ']'});
    while (!reader_.take("]")) {
      refuse_posix_class();
      if (const std::optional<ClassReadings> named = named_class()) {
        all = {all.ecma | named->ecma, all.python | named->python};
        charge(all);
      } else {
        add_range(listed);
      }
    }
    const CharSet plain = cased(CharSet(std::move(listed)));
    all = {all.ecma | plain, all.python | plain};
    return is_negated ? ~all : all;
  }

  void refuse_posix_class() {
    const size_t begin = reader_.offset();
    if (reader_.take("[:") && !reader_.take_name("^").empty() && reader_.sees(":]")) {
      reader_.refuse_at(begin, "a POSIX class");
    }
    reader_.seek(begin);
  }

  // A hyphen stands for itself at either end of a class, and next to something like \w.
  void add_range(std::vector<CharRange>& ranges) {
    pool_.budget().spend(64);
    const size_t begin = reader_.offset();
    CharRange range;
    range.first = range.last = character();
    const size_t hyphen = reader_.offset();
    if (reader_.take("-") && !reader_.sees("]") && !named_class()) {
      range.last = character();
      if (range.last < range.first) reader_.refuse_at(begin, "a range that is out of order");
    } else {
      reader_.seek(hyphen);
    }
    ranges.push_back(range);
  }

  std::optional<ClassReadings> named_class() {
    static const CharSet digits = CharSet::of('0', '9');
    static const CharSet word = digits | CharSet::of('a', 'z').in_both_cases() | CharSet::of('_');
    if (reader_.take("\\d")) return ClassReadings::of(digits);
    if (reader_.take("\\D")) return ClassReadings::of(~digits);
    if (reader_.take("\\w")) return ClassReadings::of(word);
    if (reader_.take("\\W")) return ClassReadings::of(~word);
    if (reader_.take("\\s")) return white_space();
    if (reader_.take("\\S")) return ~white_space();
    if (reader_.take("\\p")) return property();
    if (reader_.take("\\P")) return ~property();
    return std::nullopt;
  }

  ClassReadings property() {
    const size_t begin = reader_.offset() - 2;
    std::string name;
    if (reader_.take("{")) {
      name = reader_.take_until("}");
      reader_.expect("}");
    } else if (reader_.sees_one_of("CLMNPSZ")) {
      name.push_back(static_cast<char>(reader_.next()));
    }
    const CharSet* set = find_unicode_property(name, pool_.budget());
    if (set == nullptr) reader_.refuse_at(begin, "the unknown Unicode property " + quote(name));
    return ClassReadings::of(cased(*set));
  }

  char32_t character() {
    const size_t begin = reader_.offset();
    if (!reader_.take("\\")) return reader_.next();
    if (reader_.sees_one_of("123456789k")) reader_.refuse_at(begin, "a back-reference");
    if (reader_.take("b")) return '\b';
    if (reader_.take("c")) return reader_.next() % 32;
    if (!reader_.take("0")) return reader_.escaped();
    char32_t octal = 0;
    for (int i = 0; i < 2 && reader_.sees_one_of("01234567"); ++i) {
      octal = 8 * octal + reader_.next() - '0';
    }
    return octal;
  }

  CharSet cased(const CharSet& set) const { return mode_.ignores_case ? set.in_both_cases() : set; }

  void charge(const ClassReadings& set) { pool_.budget().spend(128 * set.ecma.ranges().size()); }

  // What a negative look-ahead forbids must be the wider of the two readings.
  ExprId chars(const ClassReadings& set) {
    charge(set);
    if (use_ != RegexUse::kSearch) return pool_.chars(set.python);
    return pool_.chars(mode_.is_negated ? set.ecma | set.python : set.ecma & set.python);
  }

  SourceReader reader_;
  RegexUse use_;
  Expressions& pool_;
  Mode mode_;
  bool is_anchored_;  // a ^ comes before this place
};

}  // namespace

ExprId parse_regex(std::string_view source, RegexUse use, Expressions& pool,
                   std::string_view flags) {
  return RegexParser(source, use, pool).parse(flags);
}

}  // namespace ternd::grammar
