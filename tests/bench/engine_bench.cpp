// The engine thread's CPU time for a step of one stream, outside the kernels: the real Engine and
// the 64 layers of Bonsai 2, over a back end that does nothing.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <numeric>
#include <random>
#include <thread>

#include "engine/base/host.h"
#include "engine/commands/bench/synthetic_model.h"
#include "engine/engine.h"
#include "engine/load/loader.h"
#include "tests/bench/idle_backend.h"
#include "tests/support/devices.h"

namespace ternd::test {
namespace {

constexpr int kWarmSteps = 200;
constexpr int kTimedSteps = 2000;
constexpr int kReplyTokens = 65536;
constexpr int kCachedPromptTokens = 4096;
// The reader falls asleep in this time, so each token has to wake it.
constexpr std::chrono::microseconds kKernelTime{300};

struct Scenario {
  const char* name;
  int depth = 256;
  int cached_pages = 1000;  // beyond the thousand that its reply may take
  int queued = 0;
  int tenants = 1;           // among whom those are divided
  bool lacks_pages = false;  // they wait for pages, not for a slot
};

constexpr Scenario kScenarios[] = {
    {.name = "alone"},
    {.name = "deep", .depth = 131072},
    {.name = "tenfold_cache", .cached_pages = 20000},
    {.name = "200_queued", .queued = 200},
    {.name = "200_queued_by_20_tenants", .queued = 200, .tenants = 20},
    {.name = "200_queued_by_200_tenants", .queued = 200, .tenants = 200},
    {.name = "200_short_of_pages",
     .depth = 32768,
     .cached_pages = 0,
     .queued = 200,
     .lacks_pages = true},
};

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Stands where the engine thread waits for its device, and times all that it does in between.
class StepClock {
 public:
  void start() { steps_ = 0; }
  bool is_done() const { return steps_ >= kWarmSteps + kTimedSteps; }
  std::vector<double> seconds() const { return {seconds_.begin() + kWarmSteps, seconds_.end()}; }

  void on_finish() {
    if (is_done()) return;
    seconds_[steps_] = thread_seconds() - resumed_at_;
    ++steps_;
    std::this_thread::sleep_for(kKernelTime);
    resumed_at_ = thread_seconds();
  }

 private:
  std::vector<double> seconds_ = std::vector<double>(kWarmSteps + kTimedSteps);
  std::atomic<int> steps_ = kWarmSteps + kTimedSteps;
  double resumed_at_ = 0;
};

// Reads requests as the server does: on another thread, when told to.
class Readers {
 public:
  void submit(Engine& engine, GenerationRequest request) {
    const size_t index = generations_.size();
    generations_.push_back(engine.submit(std::move(request), [this, index] {
      const std::lock_guard lock(mutex_);
      updated_.push_back(index);
      told_.notify_one();
    }));
  }

  void read_one() {
    std::unique_lock lock(mutex_);
    told_.wait(lock, [this] { return !updated_.empty(); });
    const size_t index = updated_.front();
    updated_.pop_front();
    lock.unlock();
    generations_[index].poll();
  }

 private:
  std::mutex mutex_;
  std::condition_variable told_;
  std::deque<size_t> updated_;
  std::vector<Generation> generations_;  // last, since they call on all the rest
};

// Sizes matter only to the kernels, so the tensors are narrow.
std::unique_ptr<Runner> make_runner(const Scenario& scenario, StepClock& clock) {
  bench::SyntheticSpec spec = bench::parse_synthetic_spec("bonsai2-27b:pq2_0");
  spec.shape.width = spec.shape.feed_forward = 1024;
  spec.shape.vocabulary = IdleBackend::kVocabulary;
  const int context = scenario.depth + kReplyTokens;
  const MemoryOptions options{
      .context = context, .cache_tokens = context + int64_t{scenario.cached_pages} * kPageTokens};
  const gguf::File file = bench::make_synthetic_model(spec, {}, available_memory_bytes());
  const auto gpu = std::make_shared<IdleBackend>([&clock] { clock.on_finish(); });
  return load_model(file, {.devices = on_gpu(gpu), .memory = options}).runner;
}

void append_random(std::vector<Token>& prompt, int count, std::mt19937& random) {
  std::generate_n(std::back_inserter(prompt), count,
                  [&] { return static_cast<Token>(random() % IdleBackend::kVocabulary); });
}

// Until it is full, so that each new page evicts one.
void fill_cache(Engine& engine, std::mt19937& random) {
  for (int pages = 0; pages < engine.limits().pages; pages += kCachedPromptTokens / kPageTokens) {
    GenerationRequest request;
    append_random(request.prompt, kCachedPromptTokens, random);
    engine.submit(std::move(request)).wait();
  }
}

void report(benchmark::State& state, std::vector<double> seconds, const EngineStats& stats) {
  std::sort(seconds.begin(), seconds.end());
  state.SetIterationTime(std::accumulate(seconds.begin(), seconds.end(), 0.0) / kTimedSteps);
  state.counters["median_us"] = 1e6 * seconds[kTimedSteps / 2];
  state.counters["p99_us"] = 1e6 * seconds[kTimedSteps * 99 / 100];
  state.counters["waiting"] = stats.waiting;
  state.counters["cached_pages"] = stats.pages_cached;
  state.counters["drafts"] = static_cast<double>(stats.drafted_tokens);
}

void step(benchmark::State& state, const Scenario& scenario) {
  StepClock clock;
  Engine engine(make_runner(scenario, clock), {.slots = scenario.lacks_pages ? 8 : 1,
                                               .speculation = {.lookup = state.range(0) != 0}});
  std::mt19937 random(1);
  fill_cache(engine, random);

  GenerationRequest stream{.max_tokens = kReplyTokens, .owner = {.tenant = "0"}};
  for (Position i = 0; i < scenario.depth; ++i) stream.prompt.push_back(IdleBackend::token_at(i));
  Readers readers;
  readers.submit(engine, stream);
  readers.read_one();
  clock.start();  // or the stream would outrun its reader, and lose its slot
  for (int i = 0; i < scenario.queued; ++i) {
    GenerationRequest request = stream;
    if (scenario.lacks_pages) {
      request.prompt.resize(scenario.depth * 3 / 4);
      append_random(request.prompt, scenario.depth / 4 + kReplyTokens - 1, random);
    }
    request.owner.tenant = std::to_string(i % scenario.tenants);
    readers.submit(engine, std::move(request));
    readers.read_one();
  }

  for ([[maybe_unused]] auto once : state) {
    clock.start();
    while (!clock.is_done()) readers.read_one();
    report(state, clock.seconds(), engine.stats());
  }
}

}  // namespace
}  // namespace ternd::test

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  for (const ternd::test::Scenario& scenario : ternd::test::kScenarios) {
    benchmark::RegisterBenchmark(scenario.name, ternd::test::step, scenario)
        ->ArgName("speculation")
        ->DenseRange(0, 1)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
