#include "server/cli/synthetic_option.h"

#include <climits>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/base/values.h"
#include "server/cli/chosen_device.h"
#include "server/cli/model_source.h"

namespace ternd {

std::shared_ptr<SyntheticOption> SyntheticOption::add_to(Command& command) {
  auto option = std::make_shared<SyntheticOption>();
  option->command_ = command.name;
  command.options.push_back({"--synthetic", "SHAPE:TYPE",
                             "Random weights in a real model's shapes, in place of a file",
                             [option](const std::string& text) {
                               option->spec_ = bench::parse_synthetic_spec(text);
                               option->name_ = text;
                             }});
  command.options.push_back(
      {"--layers", "N", "Fewer layers for --synthetic (default: all)",
       [option](const std::string& text) { option->layers_ = parse_int(text, 1, INT_MAX); }});
  return option;
}

gguf::File SyntheticOption::open_model(Config& config) const {
  const bool is_in_ram = chosen_device(config).info.shares_ram;
  if (!spec_) {
    if (layers_) fail("--layers goes only with --synthetic");
    return open_generator(config, command_);
  }
  // A model that a variable or a file names gives way to --synthetic, as to any flag.
  const auto choice = config.choices.find("model.path");
  if (choice != config.choices.end() && choice->second.origin.starts_with("--")) {
    fail("give {} or --synthetic, not both", choice->second.origin);
  }
  config.model = "synthetic " + name_;
  if (layers_) config.model += fmt::format(" with {} layers", *layers_);

  bench::SyntheticSpec spec = *spec_;
  if (layers_ > spec.shape.layers)
    fail("--layers: {} has only {}", spec.shape.name, spec.shape.layers);
  spec.shape.layers = layers_.value_or(spec.shape.layers);
  const auto in_ram = is_in_ram ? std::optional(config.memory) : std::nullopt;
  gguf::File file = make_synthetic_model(spec, in_ram, available_memory_bytes());
  file.override_keys(config.overrides);
  chosen_device(config, &file);
  return file;
}

}  // namespace ternd
