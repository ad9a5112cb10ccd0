#pragma once

// The registry's books: which version of each model is current, which requests hold it or wait for
// it, and what has failed. Like residency.h, whose policy it applies, it has no clock or thread.

#include <list>
#include <memory>
#include <vector>

#include "server/models/catalog.h"
#include "server/models/model_names.h"
#include "server/models/residency.h"

namespace ternd {

// A model that has failed is tried again by a request that comes this much later. One that is to be
// always loaded is also tried at the longer interval.
inline constexpr double kRetrySeconds = 5;
inline constexpr double kUnaskedRetrySeconds = 60;

class ModelTable {
 public:
  struct Entry;

  // One revision of a model.
  struct Version : Resident {
    ModelSource source;
    std::shared_ptr<const ServedModel> model;  // set while it is in
    bool needs_preparing = false;
    bool is_preparing = false;
    std::string failure;  // of its last attempt
    double failed_at = 0;
    std::stop_source stop;  // requested once it is retired
  };

  // One request's hold on a model. Once it has stopped waiting, it has a version or a failure.
  struct Claim {
    std::function<void()> wake;  // called when a wait ends
    Version* version = nullptr;
    std::string failure;

    bool hides_failure = false;
    Entry* awaited = nullptr;
    std::list<Claim*>::iterator place;  // among that entry's
    double since = 0;
    uint64_t number = 0;  // from Resident::admit
  };

  // One name. Its current version serves until the next one has loaded.
  struct Entry {
    std::shared_ptr<Version> current;
    std::shared_ptr<Version> next;
    std::list<Claim*> waiting;
    bool is_removed = false;  // it is no longer listed, but still serves those that were waiting
    std::string failure;      // of the last attempt, by either version
    std::optional<int> failed_revision;  // that could not replace the current one
    std::string replacement_failure;  // that revision's, which outlasts a load of the current one
    int64_t loads = 0;
    int64_t failures = 0;
  };

  // Slow work. Whoever does it then calls `finish`.
  struct Job {
    enum class Kind { kPrepare, kLoad, kUnload };

    Kind kind;
    std::shared_ptr<Version> version;
    std::shared_ptr<const ServedModel> model;  // the one to destroy, or the one that was loaded
    std::optional<std::string> failure;
  };

  struct Work {
    std::vector<Job> jobs;
    double review_at = kNever;
  };

  explicit ModelTable(std::function<int64_t()> free_ram) : free_ram_(std::move(free_ram)) {}

  // `settle` must follow each of these four, unless it returns false.
  void configure(Catalog catalog, double now);
  bool open(Claim& claim, const ModelQuery& query, double now);  // throws the 404
  bool close(Claim& claim, double now);
  void finish(Job job, double now);

  // Ends the waits that can end, and says what is to be done next.
  Work settle(double now);

  const Entry& find(const ModelQuery& query) const { return *choose(query); }
  std::vector<const Entry*> listed() const;
  std::vector<const Version*> loaded() const;  // retired ones too
  static ModelInfo describe(const Entry& entry, double now);
  static bool is_settled(const Entry& entry);  // it awaits no replacement, and no unasked load

  // These two stay true once they are: each model that is to be always loaded is in, or is in
  // unless it has failed.
  bool is_ready() const { return is_ready_; }
  bool has_started() const { return has_started_; }

  void stop_jobs();

 private:
  Entry* choose(const ModelQuery& query) const;
  void update(Entry& entry, ModelSource source, double now);
  void retire(std::shared_ptr<Version> version);
  void promote(Entry& entry);
  void record_failure(Version& version, const std::string& cause, double now);
  void advance(Entry& entry, double now, Work& work);
  void note_readiness();
  std::vector<std::shared_ptr<Version>> versions() const;
  Entry* entry_of(const Version& version) const;

  std::function<int64_t()> free_ram_;
  std::vector<std::unique_ptr<Entry>> entries_;  // in the catalog's order, and then those removed
  std::vector<std::shared_ptr<Version>> retired_;
  DeviceBytes capacity_;
  bool is_sole_ = false;
  bool is_ready_ = false;
  bool has_started_ = false;
};

}  // namespace ternd
