#include "server/cli/selftest_command.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <cstdio>
#include <memory>

#include "engine/error.h"
#include "engine/selftest/selftest.h"
#include "server/cli/chosen_device.h"
#include "server/cli/llama_server.h"
#include "server/cli/model_source.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"
#include "server/config/values.h"
#include "server/text/utf8.h"

namespace ternd {
namespace {

using selftest::Check;
using selftest::Outcome;

struct SelftestOptions {
  std::optional<std::string> against;
  bool json = false;
};

std::string_view outcome_name(Outcome outcome) {
  if (outcome == Outcome::kSkipped) return "skipped";
  return outcome == Outcome::kPassed ? "passed" : "failed";
}

// Text appears as the checks end, since a large model takes minutes on a CPU.
class Report {
 public:
  explicit Report(bool as_json) : as_json_(as_json) {}

  void add(const std::vector<Check>& checks) {
    for (const Check& check : checks) {
      const std::string_view outcome = outcome_name(check.outcome);
      if (check.outcome == Outcome::kFailed) failed_.push_back(check.name);
      checks_.push_back(boost::json::object{
          {"name", check.name}, {"outcome", outcome}, {"detail", to_valid_utf8(check.detail)}});
      if (!as_json_) fmt::print("{:<9}{:<20}{}\n", outcome, check.name, check.detail);
    }
    std::fflush(stdout);
  }

  // Throws an Error if a check has failed.
  void finish(const std::string& model, bool has_reference) const {
    if (as_json_) {
      const boost::json::object report{
          {"model", to_valid_utf8(model)}, {"passed", failed_.empty()}, {"checks", checks_}};
      fmt::print("{}\n", boost::json::serialize(report));
    } else if (failed_.empty()) {
      fmt::print("\nPassed{}\n", has_reference
                                     ? "."
                                     : ", but only against itself: --against URL compares "
                                       "it with a llama-server.");
    }
    std::fflush(stdout);
    if (!failed_.empty()) fail("{} failed the self-test: {}", model, fmt::join(failed_, ", "));
  }

 private:
  bool as_json_;
  boost::json::array checks_;
  std::vector<std::string> failed_;
};

void run_selftest(const SelftestOptions& options, const Config& config) {
  check_device(config);
  const gguf::File file = gguf::File::open(fetch_model(config));
  const Tokenizer tokenizer(file.metadata());
  // Asked first, so that a wrong address is reported before a long load.
  std::vector<selftest::PeerAnswer> answers;
  if (options.against) answers = ask_llama_server(*options.against);

  LoadedModel model = load_weights(file, config);
  const ModelOutline outline = outline_model(model.config, file.metadata());
  selftest::Selftest test(std::move(model.runner), tokenizer);
  Report report(options.json);
  report.add({{"loads", Outcome::kPassed, to_string(outline) + ", on " + model.device}});
  report.add(test.check_consistency());

  const auto known =
      selftest::find_known_answer(model.config, tokenizer, outline.rotation_block > 0);
  if (known) {
    report.add(test.check_known_answer(*known));
  } else {
    report.add({{"known_answer", Outcome::kSkipped,
                 "none applies: there is one only for Ternary Bonsai 2 27B"}});
  }
  if (options.against) report.add(test.check_against(answers));
  report.finish(config.model, known || options.against);
}

}  // namespace

Command selftest_command() {
  const auto options = std::make_shared<SelftestOptions>();
  Command command{.name = "selftest",
                  .summary = "Check that a model runs correctly on this machine",
                  .example =
                      "ternd selftest -m Ternary-Bonsai-2-27B-PQ2_0.gguf\n"
                      "ternd selftest -m model.gguf --against http://127.0.0.1:8081"};
  command.options = {
      {"--against", "URL", "Also compare with a llama-server that runs the same model",
       [options](const std::string& text) { options->against = text; }},
      {"--json", "", "Print the report as JSON",
       [options](const std::string& text) { options->json = parse_boolean(text); }},
  };
  using enum Section;
  const auto read_config = add_setting_options(command, {kModel, kDownload, kEngine, kLog});
  command.run = [options, read_config] { run_selftest(*options, read_config()); };
  return command;
}

}  // namespace ternd
