#include "server/cli/running_model.h"

#include <spdlog/spdlog.h>

#include "server/cli/chosen_device.h"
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

gguf::File open_model(const Config& config) {
  chosen_device(config);  // a device that cannot be used fails before the download
  return gguf::File::open(fetch_model(config));
}

}  // namespace

// The file is closed, and its metadata freed, as soon as the model is built.
RunningModel::RunningModel(const Config& config) : RunningModel(config, open_model(config)) {}

RunningModel::RunningModel(const Config& config, const gguf::File& file)
    : tokenizer_(file.metadata()),
      template_(ChosenTemplate::load(config.chat, config.server.limits.rendering, file.metadata(),
                                     tokenizer_)),
      loaded_(load_with_memory(file, config, config.memory)),
      engine_(std::move(loaded_.runner), config.engine),
      served_{.name = model_name(config),
              .tokenizer = tokenizer_,
              .chat_template = template_.chat_template,
              .engine = engine_,
              .sampling = sampling_defaults(config.sampling, file.metadata(), tokenizer_),
              .template_kwargs = config.chat.kwargs,
              .metrics = metrics_options(config, loaded_),
              .fim = find_fim_tokens(file.metadata()),
              .template_source = template_.source,
              .slots = config.engine.slots,
              .constraints = ConstraintCompiler(tokenizer_),
              .same_bits = loaded_.same_bits,
              .reply = config.reply} {
  if (!template_.is_fallback) return;
  spdlog::warn("the model has no chat template, so chats {}; --chat-template NAME gives it one",
               template_.source.empty() ? "are refused" : "use ChatML");
}

}  // namespace ternd
