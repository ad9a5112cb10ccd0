#pragma once

#include <cstdint>
#include <vector>

// What a test may set and see of the emulated device.
namespace ternd::emulator {

// The order in which blocks, warps and lanes run.
enum class Order { kForward, kReversed, kShuffled };

enum class Condition {
  kWorking,
  kAbsent,    // there is no card
  kNoDriver,  // nor a driver
  kBroken,    // the driver does not match the kernel's module
  kTooOld,    // the program has no code for it
};

inline constexpr int kMostCards = 8;

// How a card differs from the others. The last two are as in Settings.
struct Card {
  int64_t memory_bytes = 0;
  int multiprocessors = 4;
  int architecture = 0;
  int shared_bytes = 0;
};

// Each field starts as the environment says, in the variable TERND_EMULATOR_ and its name in
// capitals. An enumerator is spelled like `no_driver`.
struct Settings {
  Order order = Order::kForward;
  Condition condition = Condition::kWorking;
  int64_t memory_bytes = int64_t{8} << 30;
  int64_t pinnable_bytes = INT64_MAX;  // at once; more is an invalid argument, as under WSL
  int multiprocessors = 4;
  int architecture = 0;  // that it reports; 0 for the one whose instructions it was built with
  int shared_bytes = 0;  // the most for a block; 0 for that architecture's
  bool drives_display = false;
  int64_t graph_bytes_per_launch = 0;  // taken at a graph's upload or first launch
  bool keeps_graph_memory = false;     // for later graphs, in place of freeing it
  bool skews_mma = false;              // a float product's last bit depends on its column
  bool skips_kernels = false;          // for tests that only count launches
  bool skips_steps = false;  // only graphs as long as a model's step, so that the checks still pass
  int64_t failing_synchronization = 0;  // counted from 1; the device then stays failed
  int64_t failing_graph_launch = 0;     // also counted from 1
  bool hides_memory = false;  // the host faults on device memory; slow with many allocations
  // The cards after the first. The variable lists BYTES:MULTIPROCESSORS for each, with commas.
  std::vector<Card> more_cards;
};

struct Counters {
  int64_t kernel_launches = 0;  // not counting those in graphs
  int64_t graph_launches = 0;
  int64_t launches_in_graphs = 0;
  int64_t graph_updates = 0;
  int64_t early_launches = 0;  // that may start before the one before has ended
  int64_t allocations = 0;     // device and pinned
  int64_t synchronizations = 0;
  int64_t pageable_copies = 0;   // to or from ordinary memory
  uint64_t download_digest = 0;  // of all that has been copied from the device to the host
};

// Neither settings nor counters may be used while another thread uses the device.
Settings& settings();
Counters& counters();

// Restores the settings and the counters, and mends a device that has failed.
void reset();

}  // namespace ternd::emulator
