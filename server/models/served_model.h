#pragma once

// This folder holds what the server knows of a loaded model. The routes reach the engine, the
// tokenizer and the chat template only through a ServedModel.

#include <boost/json/object.hpp>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "engine/interface/request.h"
#include "engine/tokenizer/fim_tokens.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/chat/chat_template.h"
#include "server/metrics/options.h"
#include "server/reply/constraints/constraint_compiler.h"

namespace ternd {

// All that the routes need of a loaded model.
struct ServedModel {
  std::string name;
  const Tokenizer& tokenizer;
  const ChatTemplate& chat_template;
  Engine& engine;
  SamplingParams sampling;              // defaults; a request without a seed gets a random one
  boost::json::object template_kwargs;  // defaults
  MetricsOptions metrics;
  std::optional<FimTokens> fim;
  std::string template_source;
  int slots = 0;
  ConstraintCompiler constraints;
  bool same_bits = true;  // false if a reply on this device may depend on what runs beside it
};

}  // namespace ternd
