#include "server/jinja/template.h"

#include "engine/base/error.h"
#include "server/jinja/lexer.h"
#include "server/jinja/renderer.h"
#include "server/jinja/syntax.h"

namespace ternd::jinja {

Template::Template(std::string_view source) : body_(std::make_shared<Block>(parse(source))) {}

Text Template::render(Map variables, const RenderOptions& options) const {
  Renderer renderer;
  const CycleBreaker breaker;
  try {
    const Budget budget(options.limits);
    const ScopePtr globals = make_scope(nullptr, make_globals(options.now));
    Text out;
    renderer.run(*body_, make_scope(globals, std::move(variables)), out);
    return out;
  } catch (const Error& error) {
    fail_at(renderer.line(), error.what());
  }
}

}  // namespace ternd::jinja
