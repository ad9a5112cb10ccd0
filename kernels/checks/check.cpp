#include "kernels/checks/check.h"

#include <utility>

namespace ternd::checks {

[[gnu::weak]] std::vector<Check> product_checks();
[[gnu::weak]] std::vector<Check> attention_checks();

std::vector<Check> all_checks(Depth deepest) {
  std::vector<Check> checks;
  for (const auto part :
       {elementwise_checks, product_checks, attention_checks, delta_net_checks, sampler_checks}) {
    if (part == nullptr) continue;
    for (Check& check : part()) {
      if (check.depth <= deepest) checks.push_back(std::move(check));
    }
  }
  return checks;
}

}  // namespace ternd::checks
