#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"
#include "server/jinja/value.h"

namespace ternd::jinja {

// The parser refuses a deeper tree, so that recursion over one is bounded.
inline constexpr int kMaxNesting = 100;

// The variable through which a block's text reaches its filters. No template can spell it.
inline constexpr std::string_view kBlockText = "<block>";

struct Expression {
  // The comments give the operands.
  enum class Kind {
    kConstant,
    kVariable,
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // callee, arguments...
    kFilter,       // subject, arguments...
    kTest,         // subject, arguments...
    kNot,          // operand
    kNegative,     // operand
    kPositive,     // operand
    kAnd,          // two or more
    kOr,           // two or more
    kArithmetic,   // two or more, folded from the left
    kComparison,   // two or more, each compared with the next
    kConditional,  // value, condition, and perhaps an alternative
    // Among arguments only, each with one operand: `name=x`, `*x` and `**x`.
    kKeyword,
    kSpread,
    kSpreadKeywords,
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  int height = 1;
  Value value;  // the constant, or the name of the variable, attribute, filter, test or keyword
  std::vector<Expression> operands;
  std::vector<Operator> operators;  // those between the operands
  Builtin builtin = nullptr;        // an unknown filter or test is an error only if it is reached
};

struct Statement;
using Block = std::vector<Statement>;

struct Output {
  Expression value;
};

struct Do {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;
  Block otherwise;
};

// A target is a variable, an attribute of a variable, or a tuple of targets.
struct For {
  Expression target;
  Expression items;
  std::optional<Expression> condition;
  bool recursive = false;
  Block body;
  Block otherwise;
};

struct Set {
  Expression target;
  Expression value;
};

// A `filter` block, or with a target, a `set` block.
struct Capture {
  std::optional<Expression> target;
  Expression filters;  // over kBlockText
  Block body;
};

struct With {
  std::vector<Set> assignments;
  Block body;
};

struct MacroDefinition {
  struct Parameter {
    Value name;
    std::optional<Expression> fallback;
  };
  Value name;
  std::vector<Parameter> parameters;
  Block body;
  // A macro takes extra arguments only if its body mentions `varargs` or `kwargs`.
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct CallBlock {
  Expression call;
  MacroDefinition caller;
};

enum class Flow { kNext, kBreak, kContinue };

struct Statement {
  int line = 0;
  std::variant<Output, Do, If, For, Set, Capture, With, MacroDefinition, CallBlock, Flow> node;
};

// Builds a template's syntax tree (parser.cpp). Throws an Error that gives the line.
Block parse(std::string_view source);

}  // namespace ternd::jinja
