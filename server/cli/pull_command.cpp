#include "server/cli/commands.h"

#include <cstdio>
#include <memory>

#include "server/cli/model_source.h"
#include "server/cli/setting_options.h"
#include "server/hub/hub_name.h"

namespace ternd {

Command pull_command() {
  Command command{.name = "pull",
                  .summary = "Download a model from huggingface.co, and print its path",
                  .example = "ternd pull HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0"};
  const auto name = std::make_shared<HubName>();
  command.options.push_back(
      {.names = "model",
       .value_name = "NAME",
       .help = "OWNER/REPO[:QUANT] (default: Q4_K_M, PQ2_0 or Q8_0)",
       .set = [name](const std::string& text) { *name = parse_hub_name(text); },
       .required = true});
  const auto read_config = add_setting_options(command, {Section::kDownload, Section::kLog});
  command.run = [name, read_config] {
    std::puts(fetch_model_or_head(*name, read_config()).c_str());
  };
  return command;
}

}  // namespace ternd
