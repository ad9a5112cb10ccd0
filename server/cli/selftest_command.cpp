#include "server/cli/commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "engine/base/error.h"
#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "engine/base/values.h"
#include "engine/commands/selftest/selftest.h"
#include "server/cli/chosen_device.h"
#include "server/cli/llama_server.h"
#include "server/cli/model_list.h"
#include "server/cli/model_source.h"
#include "server/cli/running_model.h"
#include "server/cli/setting_options.h"

namespace ternd {
namespace {

using selftest::Check;
using selftest::Outcome;

struct SelftestOptions {
  std::optional<std::string> against;
  std::optional<std::string> only;
  bool json = false;
};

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
      if (as_json_) continue;
      const size_t width = check.detail.empty() ? 0 : std::max(kNameColumns, check.name.size() + 2);
      fmt::print("{:<9}{:<{}}{}\n", outcome, check.name, width, check.detail);
    }
    std::fflush(stdout);
  }

  // `subject` is the name of a model or a device, as `kind` says. Throws an Error if a check
  // failed.
  void finish(std::string_view kind, const std::string& subject, std::string_view verdict) const {
    if (as_json_) {
      const boost::json::object report{
          {kind, to_valid_utf8(subject)}, {"passed", failed_.empty()}, {"checks", checks_}};
      fmt::print("{}\n", json_text(report));
    } else if (failed_.empty()) {
      fmt::print("\n{}\n", verdict);
    }
    std::fflush(stdout);
    if (!failed_.empty()) fail("{} failed the self-test: {}", subject, fmt::join(failed_, ", "));
  }

 private:
  static constexpr size_t kNameColumns = 20;

  bool as_json_;
  boost::json::array checks_;
  std::vector<std::string> failed_;
};

void test_kernels(const SelftestOptions& options, const Config& config) {
  if (options.against) fail("--against compares a model; pass -m FILE or -hf OWNER/REPO");
  const auto wanted = checks::all_checks(checks::Depth::kHardware, options.only.value_or(""));
  if (wanted.empty()) fail("--only: no check has '{}' in its name", *options.only);
  const DeviceChoice choice = chosen_devices(config);
  const std::vector<Device> devices = choice.may_choose ? std::vector{choice.device} : choice.all();
  Report report(options.json);
  std::string device;
  bool is_exact = true;
  for (const Device& chosen : devices) {
    const auto make_device = [&] { return open_device(chosen, {config.threads}); };
    device += (device.empty() ? "" : " and ") + make_device()->description();
    checks::run_checks(wanted, make_device, [&](Check result) {
      is_exact &= result.outcome != Outcome::kInexact;
      if (devices.size() > 1) result.name = chosen.memory_name() + " " + result.name;
      report.add({std::move(result)});
    });
  }
  report.finish(
      "device", device,
      fmt::format("Passed on {}{}.", device,
                  is_exact ? "" : ", but there the last bits of a reply depend on its batch"));
}

void test_model(const SelftestOptions& options, const Config& config) {
  if (options.only) fail("--only picks among the checks of the kernels, which take no model");
  const gguf::File file = open_generator(config, "selftest");
  const Tokenizer tokenizer(file.metadata());
  // The peer is asked first, so that a wrong address is reported before a long load.
  std::vector<selftest::PeerAnswer> answers;
  if (options.against) answers = ask_llama_server(*options.against);

  LoadedModel model = load_weights(file, config);
  selftest::Selftest test(std::move(model.runner), tokenizer);
  Report report(options.json);
  report.add({{"loads", Outcome::kPassed, to_string(model.spec) + ", on " + model.device}});
  report.add(test.check_consistency());

  const auto known =
      selftest::find_known_answer(model.spec, tokenizer, model.spec.rotation.has_value(), file);
  if (known) {
    report.add(test.check_known_answer(*known));
  } else {
    report.add({{"known_answer", Outcome::kSkipped,
                 "none applies: there are some only for Ternary Bonsai 2 and 2.5 27B"}});
  }
  if (options.against) report.add(test.check_against(answers));
  report.finish(
      "model", config.model,
      known || options.against
          ? "Passed."
          : "Passed, but only against itself: --against URL compares it with a llama-server.");
}

}  // namespace

Command selftest_command() {
  const auto options = std::make_shared<SelftestOptions>();
  Command command{.name = "selftest",
                  .summary = "Check that the kernels, or a model, run correctly on this machine",
                  .example =
                      "ternd selftest\n"
                      "ternd selftest -m Ternary-Bonsai-2-27B-PQ2_0.gguf\n"
                      "ternd selftest -m model.gguf --against http://127.0.0.1:8081"};
  command.options = {
      {"--against", "URL", "Also compare with a llama-server that runs the same model",
       [options](const std::string& text) { options->against = text; }},
      {"--only", "TEXT", "With no model, run only the checks whose names hold this",
       [options](const std::string& text) { options->only = text; }},
      {"--json", "", "Print the report as JSON",
       [options](const std::string& text) { options->json = parse_boolean(text); }},
  };
  using enum Section;
  const auto use = add_use_option(command);
  const auto read_config = add_setting_options(command, {kModel, kDownload, kEngine, kLog});
  command.run = [=] {
    const Config config = use(read_config());
    (config.model.empty() ? test_kernels : test_model)(*options, config);
  };
  return command;
}

}  // namespace ternd
