#include "server/cli/commands.h"

#include <cstdio>
#include <memory>
#include <optional>

#include "engine/base/error.h"
#include "server/cli/model_list.h"
#include "server/cli/model_source.h"
#include "server/cli/setting_options.h"
#include "server/hub/hub_name.h"

namespace ternd {
namespace {

void pull_models_of(const Config& config) {
  const std::vector<Config> models = list_models(config);
  if (models.empty()) fail("model is required: give OWNER/REPO, or --config with models in it");
  for (const Config& model : models) {
    const std::filesystem::path path = fetch_model(model);
    fetch_projector(model);
    if (is_hub_name(model.draft_model)) fetch_draft(model);
    if (is_hub_name(model.model)) std::puts(path.string().c_str());
  }
}

}  // namespace

Command pull_command() {
  Command command{.name = "pull",
                  .summary = "Download a model from huggingface.co, and print its path",
                  .example =
                      "ternd pull HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0\n"
                      "ternd pull --config ternd.yaml"};
  const auto name = std::make_shared<std::optional<HubName>>();
  command.options.push_back(
      {.names = "model",
       .value_name = "NAME",
       .help = "OWNER/REPO[:QUANT] (default: Q4_K_M, PQ2_0 or Q8_0)",
       .set = [name](const std::string& text) { *name = parse_hub_name(text); }});
  const auto read_config = add_setting_options(command, {Section::kDownload, Section::kLog});
  command.run = [name, read_config] {
    if (!*name) return pull_models_of(read_config());
    std::puts(fetch_model_or_head(**name, read_config()).string().c_str());
  };
  return command;
}

}  // namespace ternd
