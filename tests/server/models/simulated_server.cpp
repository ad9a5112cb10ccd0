#include "tests/server/models/simulated_server.h"

#include <gtest/gtest.h>

namespace ternd::test {

void SimulatedServer::configure(const std::vector<SimulatedModel>& models, bool is_sole) {
  Catalog catalog{.capacity = {{{"cuda:0", capacity_}, {kRam, capacity_}}}, .is_sole = is_sole};
  for (const SimulatedModel& model : models) {
    const int revision = 1000 * model.revision + model.name.front();
    revisions_[revision] = model;
    catalog.models.push_back({.name = model.name,
                              .offer = model.offer,
                              .revision = revision,
                              .memory = {{{model.device, model.bytes}}},
                              .starting_ram = model.bytes / 2,
                              .load = [](const std::stop_token&) { return nullptr; }});
  }
  table_.configure(std::move(catalog), now_);
  review_at_ = now_;
}

void SimulatedServer::ask(const std::string& model, double seconds, std::function<void()> after) {
  const auto claim = claims_.emplace(claims_.end());
  const auto end = [this, claim, after = std::move(after)] {
    if (claim->version != nullptr) {
      EXPECT_EQ(claim->version->phase(), Resident::Phase::kIn);
    }
    if (table_.close(*claim, now_)) review_at_ = now_;
    claims_.erase(claim);
    if (after) after();
  };
  claim->wake = [this, claim, model, seconds, end, asked_at = now_] {
    const bool is_admitted = claim->version != nullptr;
    const int revision = is_admitted ? revisions_.at(claim->version->source.revision).revision : -1;
    replies.push_back({model, revision, asked_at, now_, claim->failure});
    at(is_admitted ? now_ + seconds : now_, end);
  };
  if (table_.open(*claim, {model}, now_)) {
    review_at_ = now_;
  } else {
    claim->wake();
  }
}

void SimulatedServer::keep_asking(const std::string& model, double seconds, double pause,
                                  double end) {
  if (now_ >= end) return;
  ask(model, seconds,
      [=, this] { at(now_ + pause, [=, this] { keep_asking(model, seconds, pause, end); }); });
}

void SimulatedServer::begin(ModelTable::Job job) {
  using Kind = ModelTable::Job::Kind;
  constexpr double kQuickJobSeconds = 0.05;
  const SimulatedModel model = revisions_.at(job.version->source.revision);
  const int64_t bytes = job.version->memory.on("cuda:0");
  if (job.kind == Kind::kLoad) {
    ++loads[model.name];
    EXPECT_LE(gpu_bytes_ += bytes, capacity_);
    if (model.is_damaged) job.failure = "a tensor is damaged";
  }
  at(now_ + (job.kind == Kind::kLoad ? model.load_seconds : kQuickJobSeconds), [this, job, bytes] {
    if (job.kind == Kind::kUnload || job.failure) gpu_bytes_ -= bytes;
    table_.finish(job, now_);
    review_at_ = now_;
  });
}

// As the registry does, it settles only when the table asks for that.
void SimulatedServer::run_until(double end) {
  while (true) {
    const double event_at = events_.empty() ? kNever : events_.begin()->first;
    now_ = std::min({event_at, review_at_, end});
    if (review_at_ <= now_) {
      ModelTable::Work work = table_.settle(now_);
      review_at_ = work.review_at;
      for (ModelTable::Job& job : work.jobs) begin(std::move(job));
    } else if (event_at <= now_) {
      events_.extract(events_.begin()).mapped()();
    } else {
      return;
    }
  }
}

ModelInfo SimulatedServer::info(const std::string& model) const {
  return ModelTable::describe(table_.find({model}), now_);
}

}  // namespace ternd::test
