#include "server/models/model_registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "engine/base/host.h"
#include "engine/base/values.h"
#include "server/base/api_error.h"
#include "server/base/process.h"
#include "server/models/model_table.h"

namespace ternd {
namespace {

using Job = ModelTable::Job;

// Threads that have done their jobs are joined at least this often.
constexpr double kLongestRestSeconds = 10;

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// This runs without the lock, so it must not read the source's `offer`, which a reload changes.
void do_job(Job& job) try {
  const ModelSource& source = job.version->source;
  const std::stop_token stop = job.version->stop.get_token();
  if (job.kind == Job::Kind::kPrepare) {
    if (source.prepare) source.prepare(stop);
  } else if (job.kind == Job::Kind::kLoad) {
    job.model = source.load(stop);
  } else {
    job.model.reset();
    spdlog::info("unloaded: {}", printable(source.name));
  }
} catch (const std::exception& error) {
  job.failure = error.what();
}

}  // namespace

struct ModelRegistry::State {
  void stop() {
    {
      const std::lock_guard lock(mutex);
      is_stopping = true;
      table.stop_jobs();
    }
    changed.notify_one();
    if (manager.joinable()) manager.join();
    jobs.clear();  // waits for each
  }

  void manage() {
    std::unique_lock lock(mutex);
    while (!is_stopping) {
      jobs.remove_if([](const std::future<void>& job) {
        return job.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      const double now = steady_seconds();
      ModelTable::Work work = table.settle(now);
      bool have_begun = true;
      for (Job& job : work.jobs) have_begun &= begin(std::move(job));
      const double rest = have_begun ? std::min(work.review_at - now, kLongestRestSeconds) : 0;
      changed.wait_for(lock, std::chrono::duration<double>(rest));
    }
  }

  // Each job has a thread, so that a download holds up no load.
  bool begin(Job job) {
    const auto shared = std::make_shared<Job>(std::move(job));
    try {
      jobs.push_back(std::async(std::launch::async, [this, shared] { run(*shared); }));
      return true;
    } catch (const std::system_error& error) {
      shared->failure = fmt::format("no thread could be started: {}", error.what());
      if (shared->kind == Job::Kind::kUnload) shared->failure.reset();
      table.finish(std::move(*shared), steady_seconds());
      return false;
    }
  }

  void run(Job& job) {
    do_job(job);
    release_free_memory();
    const std::lock_guard lock(mutex);
    if (is_stopping) return;
    table.finish(std::move(job), steady_seconds());
    changed.notify_one();
  }

  std::mutex mutex;
  std::condition_variable changed;
  ModelTable table{available_memory_bytes};
  bool is_stopping = false;
  std::list<std::future<void>> jobs;
  std::thread manager;  // starts with the first catalog
};

struct ModelTicket::Hold {
  explicit Hold(ModelRegistry::State& state) : registry(state) {}
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  ~Hold() {
    const std::lock_guard lock(registry.mutex);
    if (registry.table.close(claim, steady_seconds())) registry.changed.notify_one();
  }

  ModelRegistry::State& registry;
  ModelTable::Claim claim;
};

ModelHandle ModelTicket::take() const {
  const std::lock_guard lock(hold_->registry.mutex);
  const ModelTable::Claim& claim = hold_->claim;
  if (!claim.failure.empty()) throw api::ApiError(503, "model_load_failed", claim.failure);
  return claim.version != nullptr ? ModelHandle(hold_, claim.version->model.get()) : nullptr;
}

ModelRegistry::ModelRegistry(std::shared_ptr<EngineThread> thread)
    : thread_(std::move(thread)), state_(std::make_unique<State>()) {}

// A download that ends meanwhile still calls `configure`, so the jobs end before `state_` does.
ModelRegistry::~ModelRegistry() { state_->stop(); }

void ModelRegistry::configure(Catalog catalog) {
  const std::lock_guard lock(state_->mutex);
  if (state_->is_stopping) return;
  state_->table.configure(std::move(catalog), steady_seconds());
  if (!state_->manager.joinable()) state_->manager = std::thread(&State::manage, state_.get());
  state_->changed.notify_one();
}

std::vector<ModelInfo> ModelRegistry::list(std::span<const std::string> allowed) const {
  const std::lock_guard lock(state_->mutex);
  std::vector<ModelInfo> models;
  for (const ModelTable::Entry* entry : state_->table.listed()) {
    if (!is_allowed(entry->current->source.name, allowed)) continue;
    models.push_back(ModelTable::describe(*entry, steady_seconds()));
  }
  return models;
}

std::map<std::string, DeviceBytes> ModelRegistry::running() const {
  const std::lock_guard lock(state_->mutex);
  std::map<std::string, DeviceBytes> memory;
  for (const ModelTable::Entry* entry : state_->table.listed()) {
    const ModelInfo info = ModelTable::describe(*entry, steady_seconds());
    if (info.state != ModelState::kLoaded && info.state != ModelState::kLoading) continue;
    memory[info.name] = entry->current->memory;
  }
  return memory;
}

ModelInfo ModelRegistry::resolve(const ModelQuery& query) const {
  const std::lock_guard lock(state_->mutex);
  return ModelTable::describe(state_->table.find(query), steady_seconds());
}

ModelTicket ModelRegistry::acquire(const ModelQuery& query, std::function<void()> wake) {
  ModelTicket ticket;
  ticket.hold_ = std::make_shared<ModelTicket::Hold>(*state_);
  ticket.hold_->claim.wake = std::move(wake);
  const std::lock_guard lock(state_->mutex);
  if (state_->table.open(ticket.hold_->claim, query, steady_seconds())) {
    state_->changed.notify_one();
  }
  return ticket;
}

void ModelRegistry::for_each_loaded(const std::function<void(const ServedModel&)>& visit) const {
  const std::lock_guard lock(state_->mutex);
  for (const ModelTable::Version* version : state_->table.loaded()) visit(*version->model);
}

std::optional<std::map<std::string, std::string>> ModelRegistry::settled_failures() const {
  const std::lock_guard lock(state_->mutex);
  std::map<std::string, std::string> failures;
  for (const ModelTable::Entry* entry : state_->table.listed()) {
    if (!ModelTable::is_settled(*entry)) return std::nullopt;
    const std::string& cause = entry->failure.empty() && entry->failed_revision
                                   ? entry->replacement_failure
                                   : entry->failure;
    if (!cause.empty()) failures[entry->current->source.name] = cause;
  }
  return failures;
}

RegistryHealth ModelRegistry::health() const {
  const std::lock_guard lock(state_->mutex);
  RegistryHealth health{state_->table.is_ready(), state_->table.has_started()};
  if (thread_) health.silent_seconds = silent_seconds(*thread_);
  for (const ModelTable::Version* version : state_->table.loaded()) {
    EngineHealth engine = version->model->engine.health();
    health.silent_seconds = std::max(health.silent_seconds, engine.silent_seconds);
    if (engine.failure) health.failure = std::move(engine.failure);
  }
  return health;
}

std::vector<ModelSample> ModelRegistry::samples() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<ModelSample> samples;
  for (const ModelTable::Entry* entry : state_->table.listed()) {
    const ModelInfo info = ModelTable::describe(*entry, steady_seconds());
    ModelSample& sample = samples.emplace_back(ModelSample{.name = info.name,
                                                           .has_failed = !info.failure.empty(),
                                                           .loads = entry->loads,
                                                           .load_failures = entry->failures,
                                                           .waiting = info.waiting,
                                                           .memory_bytes = info.memory_bytes});
    if (const ServedModel* model = entry->current->model.get()) {
      sample.loaded = LoadedSample{model->engine.stats(), model->metrics, model->same_bits};
    }
  }
  return samples;
}

}  // namespace ternd
