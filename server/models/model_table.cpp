#include "server/models/model_table.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "engine/base/values.h"

namespace ternd {
namespace {

using Claim = ModelTable::Claim;
using Entry = ModelTable::Entry;
using Version = ModelTable::Version;

bool is_out(const Version& version) { return version.phase() == Resident::Phase::kOut; }
bool is_in(const Version& version) { return version.phase() == Resident::Phase::kIn; }

void set_offer(Version& version, const ModelOffer& offer) {
  version.source.offer = offer;
  version.is_on_demand = offer.is_on_demand;
  version.idle_seconds = offer.idle_seconds;
}

std::shared_ptr<Version> make_version(ModelSource source, double now) {
  auto version = std::make_shared<Version>();
  version->memory = source.memory;
  version->starting_ram = source.starting_ram;
  version->needs_preparing = !source.load;
  version->model = std::move(source.loaded);
  version->source = std::move(source);
  if (version->model) {
    version->begin_load(now);
    version->end_load(now);
  }
  return version;
}

// A revision that has failed as a replacement is left alone for as long as the old one works.
bool needs_new_version(const Entry& entry, const ModelSource& source) {
  if (entry.next && entry.next->source.revision == source.revision) return false;
  return entry.failed_revision != source.revision || !entry.current->failure.empty();
}

void grant(Claim& claim, Version& version) {
  claim.version = &version;
  claim.number = version.admit();
}

bool has_just_failed(const Version& version, double now) {
  return !version.failure.empty() && now < version.failed_at + kRetrySeconds;
}

// Gives the claim the model or its recent failure. Returns false if the claim must wait.
bool answer(Claim& claim, const Entry& entry, double now) {
  Version& version = *entry.current;
  if (version.admits(now)) {
    grant(claim, version);
  } else if (has_just_failed(version, now)) {
    claim.failure =
        fmt::format("The model {} could not be loaded: {}", version.source.name,
                    claim.hides_failure ? kHiddenFailure : std::string_view(version.failure));
  }
  return claim.version != nullptr || !claim.failure.empty();
}

void end_waits(Entry& entry, double now) {
  while (!entry.waiting.empty() && answer(*entry.waiting.front(), entry, now)) {
    Claim& claim = *entry.waiting.front();
    entry.waiting.pop_front();
    claim.awaited = nullptr;
    if (claim.wake) claim.wake();
  }
}

// When a version that is not in memory should begin to download or load. Those whose time has come
// load in this order: removed models with requests, since the new plan has no room for them later;
// then replacements and those that are always loaded; and then by their oldest request.
double due_at(const Entry& entry, const Version& version) {
  constexpr double kAtStart = std::numeric_limits<double>::lowest();
  if (entry.next) return &version == entry.next.get() ? kAtStart : kNever;
  if (entry.is_removed) return -kNever;
  if (version.is_on_demand) return entry.waiting.empty() ? kNever : entry.waiting.front()->since;
  const bool may_wait = entry.waiting.empty() && !version.failure.empty();
  return may_wait ? version.failed_at + kUnaskedRetrySeconds : kAtStart;
}

}  // namespace

void ModelTable::configure(Catalog catalog, double now) {
  std::vector<std::unique_ptr<Entry>> old = std::exchange(entries_, {});
  for (ModelSource& source : catalog.models) {
    const auto same = std::ranges::find_if(old, [&](const std::unique_ptr<Entry>& entry) {
      if (is_sole_ && catalog.is_sole) return !entry->is_removed;
      return entry->current->source.name == source.name;
    });
    if (same == old.end()) {
      entries_.push_back(std::make_unique<Entry>());
    } else {
      entries_.push_back(std::move(*same));
      old.erase(same);
    }
    if (catalog.retries_replacements) entries_.back()->failed_revision.reset();
    update(*entries_.back(), std::move(source), now);
  }
  for (std::unique_ptr<Entry>& entry : old) {
    entry->is_removed = entry->current->is_on_demand = true;
    retire(std::move(entry->next));
    entries_.push_back(std::move(entry));
  }
  capacity_ = std::move(catalog.capacity);
  is_sole_ = catalog.is_sole;
  note_readiness();
}

void ModelTable::update(Entry& entry, ModelSource source, double now) {
  entry.is_removed = false;
  const ModelOffer offer = source.offer;
  if (entry.current && entry.current->source.revision == source.revision) {
    retire(std::move(entry.next));
    if (is_in(*entry.current)) entry.failure.clear();
  } else if (needs_new_version(entry, source)) {
    retire(std::exchange(entry.next, make_version(std::move(source), now)));
    Version& version = *entry.next;
    if (!entry.current || is_out(*entry.current) || is_in(version)) promote(entry);
    if (is_in(version)) ++entry.loads;
    if (const std::string cause = version.source.failure; !cause.empty()) {
      record_failure(version, cause, now);
    }
  }
  set_offer(*entry.current, offer);
  if (entry.next) set_offer(*entry.next, offer);
}

void ModelTable::retire(std::shared_ptr<Version> version) {
  if (!version) return;
  version->is_retired = true;
  version->wanted_since.reset();
  version->predecessor = nullptr;
  version->stop.request_stop();
  retired_.push_back(std::move(version));
}

void ModelTable::promote(Entry& entry) {
  retire(std::exchange(entry.current, std::move(entry.next)));
  entry.current->predecessor = nullptr;
  entry.replacement_failure.clear();
  if (entry.current->source.failure.empty()) entry.failure.clear();
}

// A version that was to replace another is dropped, and the other goes on.
void ModelTable::record_failure(Version& version, const std::string& cause, double now) {
  Entry* entry = entry_of(version);
  if (entry == nullptr) return;
  const bool is_next = entry->next.get() == &version;
  if (entry->failure != cause) {
    spdlog::error("the model {} could not be loaded{}: {}", printable(version.source.name),
                  is_next ? ", so the old one stays" : "", printable(cause));
  }
  ++entry->failures;
  entry->failure = version.failure = cause;
  version.failed_at = now;
  version.needs_preparing = true;
  version.wanted_since.reset();
  if (is_next) {
    entry->failed_revision = version.source.revision;
    entry->replacement_failure = cause;
    retire(std::move(entry->next));
  } else if (entry->next) {
    promote(*entry);
  }
}

bool ModelTable::open(Claim& claim, const ModelQuery& query, double now) {
  Entry& entry = *choose(query);
  claim.hides_failure = query.hides_failure;
  if (answer(claim, entry, now)) return false;
  claim.awaited = &entry;
  claim.place = entry.waiting.insert(entry.waiting.end(), &claim);
  claim.since = now;
  return true;
}

bool ModelTable::close(Claim& claim, double now) {
  if (claim.awaited != nullptr) {
    claim.awaited->waiting.erase(claim.place);
    return true;
  }
  if (claim.version == nullptr) return false;
  claim.version->release(claim.number, now);
  const Version& version = *claim.version;
  return version.requests() == 0 && (version.is_on_demand || version.leaves_at() != kNever);
}

void ModelTable::finish(Job job, double now) {
  Version& version = *job.version;
  if (job.kind == Job::Kind::kPrepare) {
    version.is_preparing = version.needs_preparing = false;
    if (!job.failure && !version.source.load) {
      job.failure = version.source.failure.empty() ? "it has been removed" : version.source.failure;
    }
    if (!job.failure) version.failure.clear();
  } else if (job.kind == Job::Kind::kUnload || job.failure) {
    version.leave();
  } else {
    version.model = std::move(job.model);
    version.end_load(now);
    if (Entry* entry = entry_of(version)) {
      ++entry->loads;
      if (entry->next.get() == &version) promote(*entry);
      entry->failure.clear();
    }
  }
  if (job.failure) record_failure(version, *job.failure, now);
}

// Says what the policy needs to know of the entry's versions, and begins a download if one is due.
void ModelTable::advance(Entry& entry, double now, Work& work) {
  Version& current = *entry.current;
  current.is_replaced = false;
  for (const std::shared_ptr<Version>& version : {entry.current, entry.next}) {
    if (!version) continue;
    if (version == entry.next) {
      current.is_replaced = !version->needs_preparing;
      version->predecessor = is_out(current) ? nullptr : &current;
    }
    version->wanted_since.reset();
    if (!is_out(*version) || version->is_preparing) continue;
    if (const double due = due_at(entry, *version); due > now) {
      work.review_at = std::min(work.review_at, due);
    } else if (version->needs_preparing) {
      version->is_preparing = true;
      work.jobs.push_back({Job::Kind::kPrepare, version});
    } else {
      version->wanted_since = due;
    }
  }
}

ModelTable::Work ModelTable::settle(double now) {
  Work work;
  for (const std::unique_ptr<Entry>& entry : entries_) end_waits(*entry, now);
  std::erase_if(entries_, [this](const std::unique_ptr<Entry>& entry) {
    if (!entry->is_removed || !entry->waiting.empty()) return false;
    retire(std::move(entry->current));
    return true;
  });
  std::erase_if(retired_, [](const auto& version) { return is_out(*version); });
  for (const std::unique_ptr<Entry>& entry : entries_) advance(*entry, now, work);

  const std::vector<std::shared_ptr<Version>> all = versions();
  std::vector<Resident*> residents;
  for (const auto& version : all) residents.push_back(version.get());
  const Moves moves = plan_moves(residents, capacity_, now, free_ram_);
  work.review_at = moves.too_large.empty() ? std::min(work.review_at, moves.review_at) : now;
  for (const std::shared_ptr<Version>& version : all) {
    if (version.get() == moves.load) {
      version->begin_load(now);
      work.jobs.push_back({Job::Kind::kLoad, version});
    } else if (std::ranges::count(moves.unload, version.get()) > 0) {
      version->begin_unload();
      work.jobs.push_back({Job::Kind::kUnload, version, std::move(version->model)});
    } else if (std::ranges::count(moves.too_large, version.get()) > 0) {
      record_failure(*version, "it does not fit beside the models that are always loaded", now);
    }
  }
  // A model that is no longer contested admits requests again.
  for (const std::unique_ptr<Entry>& entry : entries_) end_waits(*entry, now);
  note_readiness();
  return work;
}

void ModelTable::note_readiness() {
  bool are_in = true;
  bool were_tried = true;
  for (const Entry* entry : listed()) {
    if (entry->current->is_on_demand || is_in(*entry->current)) continue;
    are_in = false;
    if (entry->failure.empty()) were_tried = false;
  }
  is_ready_ |= are_in;
  has_started_ |= were_tried;
}

ModelTable::Entry* ModelTable::choose(const ModelQuery& query) const {
  std::vector<NamedModel> names;
  for (const Entry* entry : listed()) {
    const ModelSource& source = entry->current->source;
    names.push_back({source.name, &source.offer,
                     source.facts ? std::optional(source.facts->kind) : std::nullopt, is_sole_});
  }
  return entries_[choose_model_by_name(names, query)].get();
}

std::vector<const ModelTable::Entry*> ModelTable::listed() const {
  std::vector<const Entry*> list;
  for (const std::unique_ptr<Entry>& entry : entries_) {
    if (!entry->is_removed) list.push_back(entry.get());
  }
  return list;
}

std::vector<std::shared_ptr<ModelTable::Version>> ModelTable::versions() const {
  std::vector<std::shared_ptr<Version>> all;
  for (const std::unique_ptr<Entry>& entry : entries_) {
    all.push_back(entry->current);
    if (entry->next) all.push_back(entry->next);
  }
  all.insert(all.end(), retired_.begin(), retired_.end());
  return all;
}

std::vector<const ModelTable::Version*> ModelTable::loaded() const {
  std::vector<const Version*> list;
  for (const std::shared_ptr<Version>& version : versions()) {
    if (is_in(*version)) list.push_back(version.get());
  }
  return list;
}

ModelTable::Entry* ModelTable::entry_of(const Version& version) const {
  for (const std::unique_ptr<Entry>& entry : entries_) {
    if (entry->current.get() == &version || entry->next.get() == &version) return entry.get();
  }
  return nullptr;
}

ModelInfo ModelTable::describe(const Entry& entry, double now) {
  const Version& version = *entry.current;
  ModelInfo info{.name = version.source.name,
                 .offer = version.source.offer,
                 .failure = entry.failure,
                 .facts = version.source.facts,
                 .requests = version.requests(),
                 .waiting = static_cast<int>(entry.waiting.size())};
  if (is_in(version)) {
    info.state = ModelState::kLoaded;
    info.memory_bytes = version.memory.total();
    info.gpu_bytes = info.memory_bytes - version.memory.on(kRam);
    if (version.idle_seconds && version.requests() == 0) {
      info.unloads_in_seconds = std::max(0.0, version.last_used() + *version.idle_seconds - now);
    }
  } else if (!version.failure.empty()) {
    info.state = ModelState::kFailed;
  } else if (!version.is_on_demand || info.waiting > 0 || entry.next || version.is_preparing ||
             version.phase() == Resident::Phase::kLoading) {
    info.state = ModelState::kLoading;
  }
  return info;
}

bool ModelTable::is_settled(const Entry& entry) {
  const Version& current = *entry.current;
  return !entry.next && (current.is_on_demand || is_in(current) || !entry.failure.empty());
}

void ModelTable::stop_jobs() {
  for (const std::shared_ptr<Version>& version : versions()) version->stop.request_stop();
}

}  // namespace ternd
