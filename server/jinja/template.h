#pragma once

// This folder is an interpreter for the Jinja that chat templates use, with Python's values. It is
// bounded in time and memory, and records which output bytes came from outside the template.

#include <chrono>
#include <memory>
#include <string_view>
#include <vector>

#include "server/jinja/budget.h"
#include "server/jinja/map.h"
#include "server/jinja/text.h"

namespace ternd::jinja {

struct Statement;

struct RenderOptions {
  std::chrono::system_clock::time_point now = std::chrono::system_clock::now();  // strftime_now's
  RenderLimits limits;
};

// A Jinja template, read as transformers reads a chat template. Immutable, and safe to use from
// many threads. Every Error that it throws begins with a line number.
class Template {
 public:
  explicit Template(std::string_view source);

  // A list or dict among `variables` that the template changes is left empty afterwards.
  Text render(Map variables, const RenderOptions& options = {}) const;

 private:
  std::shared_ptr<const std::vector<Statement>> body_;
};

}  // namespace ternd::jinja
