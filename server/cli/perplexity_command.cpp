#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <random>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "engine/commands/inspect/model_report.h"
#include "engine/commands/perplexity/evaluation.h"
#include "server/base/user_folders.h"
#include "server/cli/model_list.h"
#include "server/cli/model_source.h"
#include "server/cli/progress_bar.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"

namespace ternd::perplexity {
namespace {

namespace fs = std::filesystem;

constexpr int kDefaultWindow = 4096;

struct Arguments {
  fs::path text;
  fs::path baseline;
  std::optional<int> chunks;
  bool json = false;
};

bool has_f16_cache(const Config& config) {
  return config.memory.key_type == CacheType::kF16 && config.memory.value_type == CacheType::kF16;
}

// Names the file of a baseline that is not to be kept. Linux removes it at the first try, so that
// even a killed run leaves nothing, but Windows only once it is no longer mapped.
struct ScratchBaseline {
  fs::path path = scratch_folder() / fmt::format("ternd-baseline-{:08x}", std::random_device()());

  ~ScratchBaseline() { try_to_remove(); }

  void try_to_remove() const {
    std::error_code ignored;
    fs::remove(path, ignored);
  }
};

// One model and one text, run with one cache type after another. Each run loads the weights
// afresh, so that there are never two copies.
class Experiment {
 public:
  Experiment(const Config& config, std::string_view text, std::optional<int> chunks)
      : config_(config),
        file_(open_generator(config, "perplexity")),
        model_(read_model_spec(file_)) {
    const Tokenizer tokenizer(file_.metadata());
    windows_ =
        Windows::cut(tokenizer.encode(text, {.add_special = true, .parse_special = false}),
                     config.memory.context.value_or(std::min(kDefaultWindow, model_.context)),
                     chunks, tokenizer.adds_bos() ? tokenizer.bos() : std::nullopt);
    config_.memory.context = windows_.length;
    config_.memory.cache_tokens = windows_.length;
    config_.memory.cache_bytes.reset();
    config_.memory.slots = 1;
    config_.draft_kind = DraftKind::kNone;
    config_.draft_model.clear();
    config_.engine.speculation.lookup = false;
  }

  const Windows& windows() const { return windows_; }

  Evaluation measure(const fs::path& kept_baseline) const {
    if (has_f16_cache(config_) && kept_baseline.empty()) return run(config_, nullptr, nullptr);
    const BaselineKey key = BaselineKey::of(file_, model_.vocabulary, windows_);
    const ScratchBaseline scratch;
    const fs::path path = kept_baseline.empty() ? scratch.path : kept_baseline;
    std::optional<BaselineReader> baseline = BaselineReader::open(path, key);
    if (baseline) {
      spdlog::info("the f16 run is already in {}", path.string());
    } else {
      if (fs::exists(path)) spdlog::warn("{} is of another run, and is replaced", path.string());
      const Evaluation recorded = record_baseline(path, key);
      if (has_f16_cache(config_)) return recorded;
      baseline = BaselineReader::open(path, key);
      if (!baseline) fail("{} was changed by another program", path.string());
      scratch.try_to_remove();  // the reader's mapping outlives the name
    }
    return run(config_, has_f16_cache(config_) ? nullptr : &*baseline, nullptr);
  }

 private:
  Evaluation record_baseline(const fs::path& path, const BaselineKey& key) const {
    Config config = config_;
    config.memory.key_type = config.memory.value_type = CacheType::kF16;
    BaselineWriter writer(path, key);
    const Evaluation evaluation = run(config, nullptr, &writer);
    writer.commit();
    return evaluation;
  }

  Evaluation run(const Config& config, BaselineReader* reference, BaselineWriter* record) const {
    const LoadedModel model = load_weights(file_, config);
    ProgressBar bar(fmt::format("scoring with {}",
                                cache_name(config.memory.key_type, config.memory.value_type)));
    bar.update(0);
    return evaluate(model, windows_, reference, record, [&](double done) { bar.update(done); });
  }

  Config config_;
  gguf::File file_;
  ModelSpec model_;
  Windows windows_;
};

void print_report(const Config& config, const Windows& windows, const Evaluation& evaluation) {
  const auto print_row = [](std::string_view label, const std::string& figure) {
    fmt::print("{:<21}{}\n", label, figure);
  };
  const auto with_error = [](const Estimate& estimate, int digits, double scale = 1) {
    return fmt::format("{:.{}f} +/- {:.{}f}", estimate.value * scale, digits,
                       estimate.standard_error * scale, digits);
  };
  fmt::print("{}: {} tokens scored, in {} window{} of {}\n\n", config.model, windows.scored_rows(),
             windows.count(), windows.count() == 1 ? "" : "s", windows.length);
  print_row("cache", fmt::format("{}; {:.3f} bits a value",
                                 cache_name(config.memory.key_type, config.memory.value_type),
                                 evaluation.bits_per_value));
  print_row("perplexity", with_error(evaluation.perplexity, 4));
  if (!evaluation.comparison) return;
  const Comparison& comparison = *evaluation.comparison;
  const double ratio = evaluation.perplexity.value / comparison.baseline_perplexity.value;
  print_row("perplexity with f16", with_error(comparison.baseline_perplexity, 4));
  print_row("change", fmt::format("{:+.2f}%", 100 * (ratio - 1)));
  print_row("mean KL divergence", with_error(comparison.divergence, 6));
  print_row("99th percentile", fmt::format("{:.6f}", comparison.divergence_p99));
  print_row("same top token", with_error(comparison.top_token_agreement, 2, 100) + "%");
}

boost::json::object report_json(const Config& config, const Windows& windows,
                                const Evaluation& evaluation) {
  const auto add = [](boost::json::object& object, const std::string& name, Estimate estimate) {
    object[name] = estimate.value;
    object[name + "_error"] = estimate.standard_error;
  };
  boost::json::object report{{"model", config.model},
                             {"key_type", cache_type_name(config.memory.key_type)},
                             {"value_type", cache_type_name(config.memory.value_type)},
                             {"window_tokens", windows.length},
                             {"windows", windows.count()},
                             {"scored_tokens", windows.scored_rows()},
                             {"bits_per_value", evaluation.bits_per_value}};
  add(report, "perplexity", evaluation.perplexity);
  boost::json::value& against_f16 = report["against_f16"];
  if (const auto& comparison = evaluation.comparison) {
    boost::json::object& figures = against_f16.emplace_object();
    add(figures, "f16_perplexity", comparison->baseline_perplexity);
    add(figures, "kl_divergence", comparison->divergence);
    figures["kl_divergence_p99"] = comparison->divergence_p99;
    add(figures, "top_token_agreement", comparison->top_token_agreement);
  }
  return report;
}

void run_experiment(const Arguments& arguments, const Config& config) {
  const Experiment experiment(config, MappedFile(arguments.text).text(), arguments.chunks);
  const Evaluation evaluation = experiment.measure(arguments.baseline);
  if (!arguments.json) return print_report(config, experiment.windows(), evaluation);
  fmt::print("{}\n", json_text(report_json(config, experiment.windows(), evaluation)));
}

}  // namespace
}  // namespace ternd::perplexity

namespace ternd {

Command perplexity_command() {
  const auto arguments = std::make_shared<perplexity::Arguments>();
  Command command{
      .name = "perplexity",
      .summary = "Measure perplexity on a text, and what a cache type loses against f16",
      .example =
          "ternd perplexity -m model.gguf -f text.txt\n"
          "ternd perplexity -m model.gguf -f text.txt --chunks 4 --kv-cache-type turbo3"};
  command.options = {
      {"-f,--file", "FILE", "The text, which is read in windows of -c tokens (default: 4096)",
       [arguments](const std::string& text) { arguments->text = text; }, true},
      {"--chunks", "N", "The most windows to score (default: all)",
       [arguments](const std::string& text) { arguments->chunks = parse_int(text, 1, INT_MAX); }},
      {"--baseline", "FILE", "Keeps the f16 run, for later ones with the same model and windows",
       [arguments](const std::string& text) { arguments->baseline = text; }},
      {"--json", "", "Print the report as JSON",
       [arguments](const std::string& text) { arguments->json = parse_boolean(text); }},
  };
  using enum Section;
  const auto use = add_use_option(command);
  const auto read_config = add_setting_options(command, {kModel, kDownload, kEngine, kLog});
  command.run = [=] { perplexity::run_experiment(*arguments, use(read_config())); };
  return command;
}

}  // namespace ternd
