#include "server/cli/running_model.h"

#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "server/cli/model_facts.h"
#include "server/cli/model_source.h"
#include "server/models/sampling_defaults.h"

namespace ternd {
namespace {

MetricsOptions metrics_options(const Config& config, const LoadedModel& model) {
  return {.device = model.device,
          .key_type = std::string(cache_type_name(config.memory.key_type)),
          .value_type = std::string(cache_type_name(config.memory.value_type)),
          .page_bytes = model.memory.needs.state.page_bytes};
}

Engine start_engine(LoadedModel& model, const EngineOptions& options,
                    const std::shared_ptr<EngineThread>& thread) {
  if (model.encoder) return Engine(std::move(model.encoder), options, thread);
  return Engine(std::move(model.runner), options, thread, std::move(model.pictures));
}

std::optional<InputFramer> framer_for(const ModelSpec& spec, const gguf::File& file,
                                      const Tokenizer& tokenizer, const Engine& engine) {
  if (spec.generates()) return std::nullopt;
  return InputFramer(spec, file.metadata(), tokenizer, engine.limits().context);
}

}  // namespace

SamplingParams checked_sampling(const Config& config, const gguf::File& file,
                                const Tokenizer& tokenizer) {
  check_default_constraint(config.reply, tokenizer);
  return sampling_defaults(config.sampling, file.metadata(), tokenizer);
}

RunningModel::RunningModel(const Config& config, const gguf::File& file, const SharedLoad& shared,
                           const std::shared_ptr<EngineThread>& thread)
    : tokenizer_(file.metadata()),
      template_(ChosenTemplate::load(config.chat, config.server.limits.rendering, file.metadata(),
                                     tokenizer_)),
      sampling_(checked_sampling(config, file, tokenizer_)),
      loaded_(load_with_memory(file, config, config.memory, shared)),
      facts_(
          read_facts(find_model(config).value_or(""), file, loaded_.spec, loaded_.memory.context)),
      engine_(start_engine(loaded_, config.engine, thread)),
      served_{
          .name = model_name(config),
          .tokenizer = tokenizer_,
          .chat_template = template_.chat_template,
          .engine = engine_,
          .sampling = sampling_,
          .template_kwargs = config.chat.kwargs,
          .metrics = metrics_options(config, loaded_),
          .fim = find_fim_tokens(file.metadata()),
          .template_source = template_.source,
          .slots = config.engine.slots,
          .constraints = ConstraintCompiler(tokenizer_, template_.chat_template.reply_formats()),
          .same_bits = loaded_.same_bits,
          .kind = facts_.kind,
          .fingerprint = make_fingerprint(config, loaded_),
          .reply = config.reply,
          .framer = framer_for(loaded_.spec, file, tokenizer_, engine_),
          .picture_format = loaded_.picture_format ? &*loaded_.picture_format : nullptr} {
  facts_.reads_pictures = loaded_.picture_format.has_value();
  if (!template_.is_fallback || served_.kind != ModelKind::kChat) return;
  spdlog::warn("{}: the model has no chat template, so chats {}; --chat-template NAME gives it one",
               printable(served_.name), template_.source.empty() ? "are refused" : "use ChatML");
}

}  // namespace ternd
