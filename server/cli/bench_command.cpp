#include "server/cli/commands.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/base/json.h"
#include "engine/base/values.h"
#include "engine/commands/bench/machine_speed.h"
#include "engine/commands/bench/summary.h"
#include "server/cli/chosen_device.h"
#include "server/cli/model_list.h"
#include "server/cli/model_loading.h"
#include "server/cli/profile_report.h"
#include "server/cli/setting_options.h"
#include "server/cli/synthetic_option.h"

namespace ternd {
namespace {

using bench::Phase;
using bench::Summary;
using bench::Workload;

constexpr int kMaxTokens = 1 << 24;

struct BenchOptions {
  std::vector<int> prompts = {256};
  std::vector<int> generations = {32};
  std::vector<int> depths = {0};
  int repetitions = 3;
  std::shared_ptr<SyntheticOption> synthetic;
  bool profile = false;
  bool json = false;
};

std::vector<int> parse_counts(std::string_view text) {
  std::vector<int> counts;
  while (true) {
    const size_t comma = text.find(',');
    counts.push_back(parse_int(text.substr(0, comma), 0, kMaxTokens));
    if (comma == std::string_view::npos) return counts;
    text.remove_prefix(comma + 1);
  }
}

std::vector<Workload> list_workloads(const BenchOptions& options, int slots) {
  std::vector<Workload> workloads;
  for (const int asked_depth : options.depths) {
    const int depth = round_up(asked_depth, kPageTokens);
    for (const int tokens : options.prompts) {
      workloads.push_back({Phase::kPrefill, tokens, 1, depth});
    }
    for (const int tokens : options.generations) {
      workloads.push_back({Phase::kDecode, tokens, 1, depth});
      if (slots > 1) workloads.push_back({Phase::kDecode, tokens, slots, depth});
    }
  }
  std::erase_if(workloads, [](const Workload& workload) { return workload.tokens == 0; });
  if (workloads.empty()) fail("-p and -n are both 0, which leaves nothing to measure");
  return workloads;
}

std::string_view phase_name(Phase phase) { return phase == Phase::kPrefill ? "prefill" : "decode"; }

void print_line(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

constexpr std::string_view kTableRow = "{:<8}{:>8}{:>9}{:>8}{:>11}{:>20}{:>8}{}";

// The rated bandwidth of the card's memory, if all the weights are there.
std::optional<double> rated_gigabytes_per_second(const Config& config, const LoadedModel& model) {
  if (model.backends.size() > 1) return std::nullopt;
  for (const Device& device : chosen_devices(config).all()) {
    const double rated = device.info.bytes_per_second;
    if (device.memory_name() == model.memory.memory_names.front() && rated > 0) return rated / 1e9;
  }
  return std::nullopt;
}

std::optional<double> bandwidth_share(const Summary& summary, std::optional<double> rated) {
  if (!rated || !summary.gigabytes_per_second) return std::nullopt;
  return *summary.gigabytes_per_second / *rated;
}

boost::json::value number_or_null(std::optional<double> number) {
  return number ? boost::json::value(*number) : nullptr;
}

void print_table_head(const Config& config, const LoadedModel& model, std::optional<double> rated) {
  print_line(fmt::format("{}: {} of weights on {}; {} keys, {} values\n", config.model,
                         format_size(model.memory.needs.weight_bytes), model.device,
                         cache_type_name(config.memory.key_type),
                         cache_type_name(config.memory.value_type)));
  print_line(fmt::format(kTableRow, "test", "tokens", "streams", "depth", "tokens/s", "range",
                         "GB/s", rated ? fmt::format("  of the rated {:.0f}", *rated) : ""));
}

void print_table_row(const Summary& summary, std::optional<double> rated) {
  const std::optional<double> share = bandwidth_share(summary, rated);
  const Workload& workload = summary.workload;
  const std::optional<double> bandwidth = summary.gigabytes_per_second;
  print_line(fmt::format(kTableRow, phase_name(workload.phase), workload.tokens, workload.streams,
                         workload.depth, fmt::format("{:.1f}", summary.tokens_per_second),
                         fmt::format("{:.1f}-{:.1f}", summary.runs.front(), summary.runs.back()),
                         bandwidth ? fmt::format("{:.1f}", *bandwidth) : "-",
                         share ? fmt::format("{:>7.1f}%", 100 * *share) : ""));
}

boost::json::object to_json(const Summary& summary, std::optional<double> rated) {
  return {{"test", phase_name(summary.workload.phase)},
          {"tokens", summary.workload.tokens},
          {"streams", summary.workload.streams},
          {"depth", summary.workload.depth},
          {"tokens_per_second", summary.tokens_per_second},
          {"runs", boost::json::array(summary.runs.begin(), summary.runs.end())},
          {"gigabytes_per_second", number_or_null(summary.gigabytes_per_second)},
          {"bandwidth_share", number_or_null(bandwidth_share(summary, rated))},
          {"cache_bytes", summary.cache_bytes}};
}

void print_json(const Config& config, const LoadedModel& model, std::optional<double> rated,
                boost::json::array results) {
  print_line(
      json_text(boost::json::object{{"model", config.model},
                                    {"device", model.device},
                                    {"rated_gigabytes_per_second", number_or_null(rated)},
                                    {"weight_bytes", model.memory.needs.weight_bytes},
                                    {"key_type", cache_type_name(config.memory.key_type)},
                                    {"value_type", cache_type_name(config.memory.value_type)},
                                    {"results", std::move(results)}}));
}

// The card's bandwidth if it has all the weights, and otherwise the RAM's, in bytes a second.
double bandwidth_for_profile(const Config& config, const LoadedModel& model,
                             std::optional<double> rated) {
  if (rated) return *rated * 1e9;
  // Vulkan does not tell a card's rating.
  Backend& device = *model.backends.front();
  if (device.free_bytes() > int64_t{300} << 20 && !model.memory.needs.layout.is_split()) {
    return bench::copy_bytes_per_second(device);
  }
  return bench::ram_bytes_per_second(config.threads > 0 ? config.threads : usable_cores());
}

void print_profile(const Workload& workload, const bench::Profile& profile, double bandwidth) {
  print_line(fmt::format("\nA step of {}, with {} stream{} at depth {}, against {:.1f} GB/s:\n{}",
                         phase_name(workload.phase), workload.streams,
                         workload.streams == 1 ? "" : "s", workload.depth, bandwidth / 1e9,
                         profile_table(profile, bandwidth)));
}

void run_bench(const BenchOptions& options, Config config) {
  const std::vector<Workload> workloads = list_workloads(options, config.engine.slots);
  LoadedModel model = load_weights(options.synthetic->open_model(config), config);
  if (model.draft_kind != DraftKind::kNone) {
    spdlog::info("the draft is loaded, but only steps without guesses are timed");
  }
  const StatePlan& state = model.memory.needs.state;
  const bench::Traffic traffic{model.decode_bytes, state.page_bytes,
                               state.state_pages,  state.lead_pages + state.tail_pages,
                               state.window,       model.memory.needs.layout.step_tokens};
  bench::Benchmark benchmark(std::move(model.runner), workloads);

  const std::optional<double> rated = rated_gigabytes_per_second(config, model);
  if (!options.json) print_table_head(config, model, rated);
  boost::json::array results;
  for (const Workload& workload : workloads) {
    const Summary summary =
        summarize(workload, benchmark.measure(workload, options.repetitions), traffic);
    results.push_back(to_json(summary, rated));
    if (!options.json) print_table_row(summary, rated);
  }
  const double bandwidth = options.profile ? bandwidth_for_profile(config, model, rated) : 0;
  for (size_t i = 0; options.profile && i < workloads.size(); ++i) {
    const bench::Profile profile = benchmark.profile(workloads[i], model.backends);
    results[i].as_object()["profile"] = profile_json(profile, bandwidth);
    if (!options.json) print_profile(workloads[i], profile, bandwidth);
  }
  if (options.json) print_json(config, model, rated, std::move(results));
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  Command command{.name = "bench",
                  .summary = "Measure prefill, and decode with one stream and with -np streams",
                  .example =
                      "ternd bench -m model.gguf -p 256,2048 -n 32 -d 0,4096 -np 4\n"
                      "ternd bench --synthetic bonsai2-27b:pq2_0 --profile"};
  command.options = {
      {"-p,--n-prompt", "N,...", "Tokens in the prompt; 0 skips prefill (default: 256)",
       [options](const std::string& text) { options->prompts = parse_counts(text); }},
      {"-n,--n-gen", "N,...", "Tokens for each stream to generate; 0 skips decode (default: 32)",
       [options](const std::string& text) { options->generations = parse_counts(text); }},
      {"-d,--n-depth", "N,...", "Tokens already in each stream, rounded up to 64 (default: 0)",
       [options](const std::string& text) { options->depths = parse_counts(text); }},
      {"-r,--repetitions", "N", "Runs to take the median of, after a warm-up (default: 3)",
       [options](const std::string& text) { options->repetitions = parse_int(text, 1, 1000); }},
      {"--profile", "", "Also show where the time of a step goes, operation by operation",
       [options](const std::string& text) { options->profile = parse_boolean(text); }},
      {"--json", "", "Print the report as JSON",
       [options](const std::string& text) { options->json = parse_boolean(text); }},
  };
  options->synthetic = SyntheticOption::add_to(command);
  using enum Section;
  const auto use = add_use_option(command);
  const auto read_config = add_setting_options(command, {kModel, kDownload, kEngine, kLog});
  command.run = [=] {
    run_bench(*options, options->synthetic->is_given() ? read_config() : use(read_config()));
  };
  return command;
}

}  // namespace ternd
