#include "server/jinja/renderer.h"

#include "engine/base/error.h"
#include "server/jinja/access.h"
#include "server/jinja/loop.h"
#include "server/jinja/namespace.h"
#include "server/jinja/printing.h"
#include "server/jinja/sequences.h"

namespace ternd::jinja {

class Renderer::Macro final : public Object {
 public:
  Macro(Renderer& renderer, const MacroDefinition& definition, const ScopePtr& scope)
      : renderer_(renderer), definition_(definition), scope_(capture(scope)) {}

  std::string_view type_name() const override { return "macro"; }
  bool is_callable() const override { return true; }

  Value attribute(const Value& name) override {
    return name.view() == "name" ? definition_.name : Value::undefined(name);
  }

  Value call(const Arguments& arguments) override {
    const ScopePtr scope = make_scope(scope_);
    bind_extras(arguments, bind_parameters(arguments, *scope), *scope);
    Text out;
    renderer_.run(definition_.body, scope, out);
    return out;
  }

 private:
  // Returns the keywords that match no parameter.
  Map bind_parameters(const Arguments& arguments, Scope& scope) {
    Map keywords = arguments.keywords;
    for (size_t i = 0; i < definition_.parameters.size(); ++i) {
      const auto& [name, fallback] = definition_.parameters[i];
      if (i < arguments.positional.size()) {
        scope.set(name, arguments.positional[i]);
      } else if (const Value* value = keywords.find(name)) {
        scope.set(name, *value);
        keywords.erase(name);
      } else {
        scope.set(name, fallback ? renderer_.evaluator_.evaluate(*fallback, scope)
                                 : Value::undefined(name));
      }
    }
    return keywords;
  }

  void bind_extras(const Arguments& arguments, Map keywords, Scope& scope) {
    if (const Value* caller = keywords.find("caller")) {
      const Value name = Value::string("caller");
      scope.set(name, *caller);
      keywords.erase(name);
    }
    const Values& positional = arguments.positional;
    const size_t declared = std::min(definition_.parameters.size(), positional.size());
    if (definition_.takes_varargs) {
      scope.set(Value::string("varargs"),
                {Values(positional.begin() + declared, positional.end()), Value::Kind::kTuple});
    } else if (positional.size() > declared) {
      fail("the macro '{}' takes at most {} arguments", definition_.name.view(), declared);
    }
    if (definition_.takes_kwargs) {
      scope.set(Value::string("kwargs"), std::move(keywords));
    } else if (keywords.size() > 0) {
      fail("the macro '{}' takes no argument '{}'", definition_.name.view(),
           keywords.begin()->key.view());
    }
  }

  Renderer& renderer_;
  const MacroDefinition& definition_;
  ScopePtr scope_;
};

Flow Renderer::run(const Block& block, const ScopePtr& scope, Text& out) {
  const DepthGuard guard;
  for (const Statement& statement : block) {
    spend(1);
    evaluator_.set_line(statement.line);
    const Flow flow =
        std::visit([&](const auto& node) { return run(node, scope, out); }, statement.node);
    if (flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Flow Renderer::run(const Output& node, const ScopePtr& scope, Text& out) {
  append_str(out, evaluator_.evaluate(node.value, *scope));
  return Flow::kNext;
}

Flow Renderer::run(const Do& node, const ScopePtr& scope, Text&) {
  evaluator_.evaluate(node.value, *scope);
  return Flow::kNext;
}

Flow Renderer::run(const If& node, const ScopePtr& scope, Text& out) {
  for (const If::Branch& branch : node.branches) {
    if (evaluator_.evaluate(branch.condition, *scope).is_true())
      return run(branch.body, scope, out);
  }
  return run(node.otherwise, scope, out);
}

Flow Renderer::run(const For& node, const ScopePtr& scope, Text& out) {
  return run_loop(node, evaluator_.evaluate(node.items, *scope), 0, scope, out);
}

Flow Renderer::run_loop(const For& node, const Value& items, size_t depth, const ScopePtr& scope,
                        Text& out) {
  Loop::Condition condition;
  if (node.condition) {
    condition = [this, &node, outer = capture(scope)](const Value& item) {
      const ScopePtr trial = make_scope(outer);
      assign(node.target, item, *trial);
      return evaluator_.evaluate(*node.condition, *trial).is_true();
    };
  }
  Loop::Recursion recursion;
  if (node.recursive) {
    recursion = [this, &node, depth, outer = capture(scope)](const Value& children) {
      Text text;
      run_loop(node, children, depth + 1, outer, text);
      return Value(std::move(text));
    };
  }
  const auto loop = make_object<Loop>(items, std::move(condition), std::move(recursion), depth);
  CycleBreaker::watch(loop);
  if (!loop->advance()) return run(node.otherwise, make_scope(scope), out);
  do {
    const ScopePtr pass = make_scope(scope);
    pass->set(loop_name_, Value(loop));
    assign(node.target, loop->item(), *pass);
    if (run(node.body, pass, out) == Flow::kBreak) break;
  } while (loop->advance());
  return Flow::kNext;
}

Flow Renderer::run(const Set& node, const ScopePtr& scope, Text&) {
  if (node.value.kind != Expression::Kind::kArithmetic) {
    assign(node.target, evaluator_.evaluate(node.value, *scope), *scope);
    return Flow::kNext;
  }
  // With the old value let go first, `ns.text = ns.text + more` appends in place, and building a
  // prompt that way takes linear time.
  Values operands = evaluator_.evaluate_operands(node.value, *scope);
  if (node.target.kind != Expression::Kind::kTuple) assign(node.target, {}, *scope);
  assign(node.target, Evaluator::combine(node.value, std::move(operands)), *scope);
  return Flow::kNext;
}

Flow Renderer::run(const Capture& node, const ScopePtr& scope, Text& out) {
  const ScopePtr inner = make_scope(scope);
  Text text;
  if (const Flow flow = run(node.body, inner, text); flow != Flow::kNext) return flow;
  inner->set(Value::string(kBlockText), std::move(text));
  Value value = evaluator_.evaluate(node.filters, *inner);
  if (node.target) {
    assign(*node.target, std::move(value), *scope);
  } else {
    append_str(out, value);
  }
  return Flow::kNext;
}

Flow Renderer::run(const With& node, const ScopePtr& scope, Text& out) {
  const ScopePtr inner = make_scope(scope);
  for (const Set& assignment : node.assignments) {
    assign(assignment.target, evaluator_.evaluate(assignment.value, *scope), *inner);
  }
  return run(node.body, inner, out);
}

Flow Renderer::run(const MacroDefinition& node, const ScopePtr& scope, Text&) {
  scope->set(node.name, Value(make_object<Macro>(*this, node, scope)));
  return Flow::kNext;
}

Flow Renderer::run(const CallBlock& node, const ScopePtr& scope, Text& out) {
  const Value callee = evaluator_.evaluate(node.call.operands[0], *scope);
  Arguments arguments = evaluator_.evaluate_arguments(node.call, *scope);
  arguments.keywords.set(node.caller.name, Value(make_object<Macro>(*this, node.caller, scope)));
  append_str(out, call(callee, arguments));
  return Flow::kNext;
}

void Renderer::assign(const Expression& target, Value value, Scope& scope) {
  if (target.kind == Expression::Kind::kVariable) return scope.set(target.value, std::move(value));
  if (target.kind == Expression::Kind::kAttribute) {
    return Namespace::assign(evaluator_.evaluate(target.operands[0], scope), target.value,
                             std::move(value));
  }
  const Values items = items_of(value);
  if (items.size() != target.operands.size()) {
    fail("expected {} values to unpack, found {}", target.operands.size(), items.size());
  }
  for (size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
}

}  // namespace ternd::jinja
