#pragma once

// Checks that compare any back end with the scalar kernels, and need no model. `ternd selftest`
// runs them on the device present, each start runs the quickest, and the tests run them on the
// emulator.

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend.h"

namespace ternd::checks {

// How much is checked. Each depth includes those before it.
enum class Depth {
  kStartUp,   // every kind of instruction and kernel once: 0.1 s of the scalar kernels in all
  kQuick,     // ragged sizes and extreme values, for the commonest types
  kThorough,  // every type and path
  kHardware,  // sizes that an emulator cannot afford
};

// Says what differed, and by how much.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The values are right, but their last bits depend on the batch. Only results of a tensor core's
// float products may fail so, since no maker documents how those round.
class Inexact : public Failure {
 public:
  using Failure::Failure;
};

struct Check {
  std::string name;  // letters, digits and underscores
  Depth depth = Depth::kQuick;
  std::function<void(Backend& device)> run;  // on a fresh back end; throws Failure
};

enum class Outcome { kPassed, kInexact, kFailed, kSkipped };

std::string_view outcome_name(Outcome outcome);

struct Result {
  std::string name;
  Outcome outcome = Outcome::kSkipped;
  std::string detail;
};

// Runs each check on a new back end, and skips those for which the device has too little memory. A
// DeviceError fails its check and ends the run, since the device is of no further use.
void run_checks(std::span<const Check> checks,
                const std::function<std::unique_ptr<Backend>()>& make_device,
                const std::function<void(const Result& result)>& report);

// The checks down to that depth whose names hold `text`.
std::vector<Check> all_checks(Depth deepest, std::string_view text = "");

// The groups that `all_checks` is made of.
std::vector<Check> product_checks();
std::vector<Check> attention_checks();
std::vector<Check> elementwise_checks();
std::vector<Check> delta_net_checks();
std::vector<Check> sampler_checks();
std::vector<Check> encoder_checks();
std::vector<Check> drafting_checks();

}  // namespace ternd::checks
