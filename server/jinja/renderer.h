#pragma once

#include "server/jinja/evaluator.h"
#include "server/jinja/scope.h"
#include "server/jinja/syntax.h"

namespace ternd::jinja {

// Runs statements. The macros and loops that it makes refer to it and to the syntax tree.
class Renderer {
 public:
  Flow run(const Block& block, const ScopePtr& scope, Text& out);

  // After an exception, the line that failed.
  int line() const { return evaluator_.line(); }

 private:
  class Macro;

  Flow run(const Output& node, const ScopePtr& scope, Text& out);
  Flow run(const Do& node, const ScopePtr& scope, Text& out);
  Flow run(const If& node, const ScopePtr& scope, Text& out);
  Flow run(const For& node, const ScopePtr& scope, Text& out);
  Flow run(const Set& node, const ScopePtr& scope, Text& out);
  Flow run(const Capture& node, const ScopePtr& scope, Text& out);
  Flow run(const With& node, const ScopePtr& scope, Text& out);
  Flow run(const MacroDefinition& node, const ScopePtr& scope, Text& out);
  Flow run(const CallBlock& node, const ScopePtr& scope, Text& out);
  static Flow run(Flow jump, const ScopePtr&, Text&) { return jump; }

  Flow run_loop(const For& node, const Value& items, size_t depth, const ScopePtr& scope,
                Text& out);
  void assign(const Expression& target, Value value, Scope& scope);

  Evaluator evaluator_;
  Value loop_name_ = Value::string("loop");
};

}  // namespace ternd::jinja
