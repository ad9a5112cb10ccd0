#pragma once

// Decides which models are in memory. It has no clock, thread or model of its own: times are
// seconds from any origin, so the policy runs in simulated time too.

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "engine/load/device_bytes.h"

namespace ternd {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// One version of a model, as the policy sees it.
//
// A model whose memory another one needs is contested. It goes on admitting requests for the rest
// of its turn, then holds new ones back, and leaves once those in flight have ended. It leaves
// sooner if nobody has used it for a moment.
class Resident {
 public:
  enum class Phase { kOut, kLoading, kIn, kUnloading };

  DeviceBytes memory;        // its part of the budget
  int64_t starting_ram = 0;  // what it touches of that at first, and the system's reserve
  bool is_on_demand = false;
  std::optional<double> idle_seconds;
  std::optional<double> wanted_since;  // set while it is out, and should be loaded
  Resident* predecessor = nullptr;     // the version whose place it will take
  bool is_replaced = false;            // it is the predecessor of one that is wanted or loading
  bool is_retired = false;             // it gets no more requests

  Phase phase() const { return phase_; }
  int requests() const { return requests_; }
  bool is_contested() const { return contest_.has_value(); }
  double last_used() const { return last_used_; }

  void begin_load(double now);
  void end_load(double now);
  void begin_unload();
  void leave();  // ends an unload, or a load that has failed

  bool admits(double now) const { return phase_ == Phase::kIn && now < closes_at(); }
  uint64_t admit();  // gives a number for `release`
  void release(uint64_t request, double now);

  void set_contested(bool is_wanted_by_another);

  // Since when it has been unused for long enough to give way. kNever while it has requests.
  double rests_at() const;

  // When it is to be unloaded, unless something happens before.
  double leaves_at() const;

 private:
  struct Contest {
    uint64_t first_later_request = 0;
    int earlier_requests = 0;  // that were in flight when it began, and still are
    double earlier_ended_at = 0;
  };

  double moment() const;
  double closes_at() const;

  Phase phase_ = Phase::kOut;
  double phase_began_at_ = 0;
  double load_seconds_ = 0;
  double last_used_ = 0;
  int requests_ = 0;
  uint64_t next_request_ = 0;
  std::optional<Contest> contest_;
};

struct Moves {
  std::vector<Resident*> unload;
  Resident* load = nullptr;          // one at a time
  std::vector<Resident*> too_large;  // for what the models that are always loaded leave
  double review_at = kNever;         // when to plan again, if nothing has happened by then
};

// Wanted models load in the order in which they were asked for, but replacements come first.
// `free_ram` gives what the system has free now, and is called only for a model that is to load
// while another is on its way out.
Moves plan_moves(std::span<Resident* const> models, const DeviceBytes& capacity, double now,
                 const std::function<int64_t()>& free_ram);

}  // namespace ternd
