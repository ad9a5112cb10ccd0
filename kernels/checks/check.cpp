#include "kernels/checks/check.h"

#include <new>
#include <utility>

#include "kernels/device_error.h"

namespace ternd::checks {

std::vector<Check> all_checks(Depth deepest, std::string_view text) {
  std::vector<Check> checks;
  for (const auto part : {elementwise_checks, product_checks, attention_checks, delta_net_checks,
                          sampler_checks, encoder_checks, drafting_checks}) {
    for (Check& check : part()) {
      const bool is_wanted = check.depth <= deepest && check.name.find(text) != std::string::npos;
      if (is_wanted) checks.push_back(std::move(check));
    }
  }
  return checks;
}

std::string_view outcome_name(Outcome outcome) {
  if (outcome == Outcome::kSkipped) return "skipped";
  if (outcome == Outcome::kInexact) return "inexact";
  return outcome == Outcome::kPassed ? "passed" : "failed";
}

void run_checks(std::span<const Check> checks,
                const std::function<std::unique_ptr<Backend>()>& make_device,
                const std::function<void(const Result& result)>& report) {
  for (const Check& check : checks) {
    try {
      check.run(*make_device());
      report({check.name, Outcome::kPassed});
    } catch (const Inexact& inexact) {
      report({check.name, Outcome::kInexact, inexact.what()});
    } catch (const Failure& failure) {
      report({check.name, Outcome::kFailed, failure.what()});
    } catch (const std::bad_alloc&) {
      // A start-up check is never skipped, or a full device could pass without having computed
      // anything.
      const Outcome outcome = check.depth == Depth::kStartUp ? Outcome::kFailed : Outcome::kSkipped;
      report({check.name, outcome, "the device has too little free memory"});
    } catch (const DeviceError& error) {
      return report({check.name, Outcome::kFailed, error.what()});
    }
  }
}

}  // namespace ternd::checks
