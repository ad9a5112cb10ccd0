#pragma once

// This folder holds a server's models. The ModelRegistry loads and unloads them, and the routes
// reach an engine, a tokenizer and a chat template only through the ServedModel that it gives.

#include <boost/json/object.hpp>
#include <optional>
#include <string>

#include "engine/engine.h"
#include "engine/interface/model_kind.h"
#include "engine/interface/request.h"
#include "engine/load/input_framer.h"
#include "engine/tokenizer/fim_tokens.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/chat/chat_template.h"
#include "server/metrics/options.h"
#include "server/models/sampling_defaults.h"
#include "server/reply/constraints/constraint_compiler.h"

namespace ternd {

class PictureFormat;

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
  ModelKind kind = ModelKind::kChat;
  std::string fingerprint;  // changes whenever the bits of a reply may
  ReplyDefaults reply;
  std::optional<InputFramer> framer;              // for embedding and ranking
  const PictureFormat* picture_format = nullptr;  // null if it has no projector
};

}  // namespace ternd
