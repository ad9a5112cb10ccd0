#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/cache/tier_stats.h"
#include "engine/request.h"
#include "engine/runner.h"
#include "engine/speculation/options.h"

namespace ternd {

struct EngineOptions {
  int slots = 8;             // sequences in one step
  int unread_tokens = 1024;  // a sequence pauses while its reader is this far behind
  SpeculationOptions speculation;
};

struct TenantStats {
  std::string name;
  int running = 0;
  int waiting = 0;
  int pages = 0;              // in use or cached; of a cache group's, its part by weight
  int host_pages = 0;         // likewise, in the RAM tier
  int64_t served_tokens = 0;  // counted against its share
  int64_t preemptions = 0;
  int64_t slot_handovers = 0;  // pauses that left the sequence its pages
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
};

// The prompt tokens that the prefix cache did not supply.
struct CacheMisses {
  int64_t unseen = 0;
  int64_t evicted = 0;      // not long ago
  int64_t no_snapshot = 0;  // their pages were there, but no checkpointed state to go with them
  int64_t last_page = 0;    // from the page of the last token, which is always computed
  int64_t bypassed = 0;     // the request wanted scores, or no reuse
};

struct EngineStats {
  int running = 0;
  int waiting = 0;  // queued or paused
  int pages = 0;
  int pages_in_use = 0;  // by unfinished sequences
  int pages_cached = 0;  // held only by the prefix cache
  HostTierStats host_tier;
  int64_t steps = 0;
  std::array<int64_t, 13> steps_by_size{};  // up to 1, 2, 4, ... 2048 tokens, and more
  int64_t segments = 0;                     // the sequences in each step, summed
  int64_t computed_tokens = 0;
  int64_t recomputed_tokens = 0;  // of those, the ones that a pause had lost
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // of those drafted
  int64_t preemptions = 0;
  int64_t cancellations = 0;
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
  CacheMisses cache_misses;
  double step_age_seconds = 0;       // how long the present step has run; 0 when idle
  std::vector<TenantStats> tenants;  // all that have sent a request
};

struct EngineHealth {
  double silent_seconds = 0;           // since its loop last came round, as it does even when idle
  std::optional<std::string> failure;  // what the Runner threw; every request then ends as kFailed
};

// The reader's end of one request. Dropping it cancels the request. It may outlive the Engine.
class Generation {
 public:
  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  // Takes what has arrived, which may be nothing. Never blocks.
  GenerationUpdate poll();

  // Blocks until there is something to take. Throws an Error in place of kFailed.
  GenerationUpdate wait();

  // For a reader that has seen its own reason to end, such as a stop string. Like dropping the
  // handle, but not counted as a cancellation. If it had not finished, it does so as kCancelled.
  void stop();

 private:
  friend class Engine;
  class Reader;

  explicit Generation(std::unique_ptr<Reader> reader);

  std::unique_ptr<Reader> reader_;
};

// Runs requests on one thread of its own. Every method is thread-safe and none waits for a step.
class Engine {
 public:
  Engine(std::unique_ptr<Runner> runner, const EngineOptions& options);
  ~Engine();  // cancels what is unfinished

  // `on_update` is called from the engine thread when `poll` has something new. It must be quick
  // and may not use the Generation; it is never called once the Generation is destroyed.
  // Throws an Error if the prompt is empty, exceeds the context or holds an unknown token.
  // With no tokens to generate, as when the prompt fills the context, the prompt is still computed
  // and cached, and the request ends as kLength.
  Generation submit(GenerationRequest request, std::function<void()> on_update = {});

  const RunnerLimits& limits() const;
  EngineStats stats() const;
  EngineHealth health() const;

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace ternd
