#pragma once

#include <cstdint>

#include "engine/cache/cache.h"
#include "engine/interface/options.h"
#include "engine/interface/stats.h"
#include "engine/scheduler/growth_forecast.h"
#include "engine/scheduler/sequence_lists.h"

namespace ternd {

// Settles, before each step, which sequences hold the slots, and gets them their pages.
class Admission {
 public:
  Admission(const RunnerLimits& limits, int slots, Cache& cache, Roster& roster);

  // Afterwards each running sequence has pages up to its goal, and some sequence runs unless all
  // are blocked or copies are waiting.
  void settle(double now);

  // Fairness may have a small part of the tokens served computed a second time.
  void earn_allowance(int served_tokens);

  // For a sequence that is leaving.
  void forget(Sequence& sequence) { refund(sequence, 0); }

  int slots() const { return slots_; }
  const CacheMisses& misses() const { return misses_; }

 private:
  using Status = Placement::Status;

  bool has_free_slot() const { return std::ssize(roster_.running()) < slots_; }
  Sequence* head() const;
  bool is_backlogged() const { return cache_.waiting_transfers() > most_waiting_transfers_; }

  void grow_running();
  void free_pages_for(Sequence& sequence);

  void fill_slots();
  void resume_holders();
  void force_a_start();
  bool take_over_a_slot();
  Sequence* challenger_of(const Share& tenant) const;

  bool try_start(Sequence& sequence);
  bool follow_a_leader(Sequence& sequence, const Match& match);
  bool take_pages(Sequence& sequence, const Match& match);
  bool preempt_for(const Sequence& taker);
  void start(Sequence& sequence);

  void stake(Sequence& holder);
  void refund(Sequence& sequence, int lost_tokens);
  void count_lookup(const Sequence& sequence, const Match& match);

  int slots_;
  int state_pages_;
  int most_waiting_transfers_;  // or requests that come and are cancelled could pile them up
  Cache& cache_;
  Roster& roster_;

  double now_ = 0;
  int64_t step_ = 0;
  // Tokens that may yet be lost in moving pages from one owner to another. A pause stakes all that
  // its sequence has computed, and gets back what is still cached when that resumes.
  double recompute_budget_;
  double most_allowance_;
  GrowthForecast growth_;
  CacheMisses misses_;
};

}  // namespace ternd
