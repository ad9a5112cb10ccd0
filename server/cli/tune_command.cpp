#include "server/cli/commands.h"

#include <fmt/format.h>

#include <memory>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/cli/chosen_device.h"
#include "server/cli/model_list.h"
#include "server/cli/model_loading.h"
#include "server/cli/setting_options.h"
#include "server/cli/synthetic_option.h"

namespace ternd {
namespace {

constexpr int kTuningRounds = 3;

void print_choices(const Tuning& tuning) {
  fmt::print("\n{:<40}{:>7}  {}\n", "operation", "tokens", "faster than the estimate");
  for (const auto& [shape, settings] : tuning.shapes()) {
    std::string choices;
    for (size_t knob = 0; knob < settings.size(); ++knob) {
      const auto& [value, was_read] = settings[knob];
      if (value && was_read) choices += fmt::format(" {}={}", tuning.knobs()[knob].name, *value);
    }
    if (!choices.empty()) fmt::print("{:<40}{:>7} {}\n", to_string(shape), shape.tokens, choices);
  }
}

void print_card(const std::string& model, const TunedCard& card) {
  fmt::print("{} on {}\n\n{:>6}{:>12}{:>12}\n", model, card.backend->description(), "tokens",
             "ms before", "ms after");
  for (const TunedStep& step : card.report.steps) {
    fmt::print("{:>6}{:>12.3f}{:>12.3f}\n", step.tokens, 1e3 * step.seconds_before,
               1e3 * step.seconds_after);
  }
  print_choices(*card.backend->tuning());
  if (card.report.store.empty())
    fail("the choices were not kept; --cache-dir names another folder");
  fmt::print("\nKept in {}\n", card.report.store.string());
}

void run_tune(const SyntheticOption& synthetic, int seconds, Config config) {
  if (!chosen_device(config).is_gpu())
    fail("only a GPU has launch shapes to tune, and none is in use");
  const gguf::File file = synthetic.open_model(config);
  const LoadedModel model = load_and_tune(file, config, seconds, kTuningRounds);
  if (model.tuning.empty()) fail("this model has no steps to tune");
  for (const TunedCard& card : model.tuning) {
    if (card.report.steps.empty()) fail("no step could be tuned in {} s; raise --seconds", seconds);
    if (&card != &model.tuning.front()) fmt::print("\n");
    print_card(config.model, card);
  }
}

}  // namespace

Command tune_command() {
  const auto seconds = std::make_shared<int>(180);
  Command command{.name = "tune",
                  .summary = "Time a GPU's launch shapes for a model, and keep the fastest",
                  .example =
                      "ternd tune -m model.gguf --kv-cache-type turbo3\n"
                      "ternd tune --synthetic bonsai2-27b:pq2_0 --seconds 60"};
  command.options = {
      {"--seconds", "N", "The longest that it may measure (default: 180)",
       [seconds](const std::string& text) { *seconds = parse_int(text, 1, 86400); }},
  };
  const auto synthetic = SyntheticOption::add_to(command);
  using enum Section;
  const auto use = add_use_option(command);
  const auto read_config = add_setting_options(command, {kModel, kDownload, kEngine, kLog});
  command.run = [=] {
    run_tune(*synthetic, *seconds, synthetic->is_given() ? read_config() : use(read_config()));
  };
  return command;
}

}  // namespace ternd
