#include "server/models/residency.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace ternd {
namespace {

using Phase = Resident::Phase;

// A turn lasts this many times as long as the load, so a fifth of the time at most goes to loads.
constexpr double kLoadsInTurn = 4;
constexpr double kShortestTurnSeconds = 2;

// Bounds on how long a model waits for a client's next request before it gives way.
constexpr double kShortestMomentSeconds = 0.5;
constexpr double kLongestMomentSeconds = 5;

bool is_leaving(const Resident& model) {
  return model.phase() == Phase::kUnloading || model.is_retired || model.is_replaced;
}

// Plans for the wanted models in turn. Each finds the memory as the earlier ones will leave it.
class MovePlanner {
 public:
  MovePlanner(std::span<Resident* const> models, const DeviceBytes& capacity, double now,
              const std::function<int64_t()>& free_ram)
      : models_(models), capacity_(capacity), now_(now), free_ram_(free_ram) {
    for (Resident* model : models) {
      if (model->phase() != Phase::kOut) count(*model);
    }
    std::ranges::sort(evictable_, {}, [now](const Resident* model) {
      return std::tuple(model->rests_at() > now, !model->is_contested(), model->requests() > 0,
                        model->last_used());
    });
  }

  Moves plan() {
    for (Resident* model : wanted()) plan_for(*model);
    for (Resident* model : models_) {
      if (model->phase() != Phase::kIn) continue;
      model->set_contested(contested_.contains(model));
      if (model->leaves_at() <= now_) {
        moves_.unload.push_back(model);
      } else {
        moves_.review_at = std::min(moves_.review_at, model->leaves_at());
      }
    }
    // One that comes to rest may spare a contested one.
    for (const Resident* model : evictable_) {
      if (contested_.empty() || model->rests_at() <= now_) continue;
      moves_.review_at = std::min(moves_.review_at, model->rests_at());
    }
    return moves_;
  }

 private:
  void count(Resident& model) {
    used_ += model.memory;
    if (model.phase() == Phase::kLoading) is_loading_ = true;
    if (model.is_retired) retired_ram_ += model.memory.on(kRam);
    if (is_leaving(model)) return;
    future_ += model.memory;
    if (!model.is_on_demand) {
      permanent_ += model.memory;
    } else if (model.phase() == Phase::kIn) {
      evictable_.push_back(&model);
    }
  }

  std::vector<Resident*> wanted() const {
    std::vector<Resident*> list;
    for (Resident* model : models_) {
      if (model->phase() == Phase::kOut && model->wanted_since) list.push_back(model);
    }
    std::ranges::stable_sort(list, {}, [](const Resident* model) {
      return std::pair(model->predecessor == nullptr, *model->wanted_since);
    });
    return list;
  }

  // A model that would be alone on a device is left to find out for itself.
  bool fits_beside(const Resident& model, const DeviceBytes& others) const {
    return std::ranges::all_of(model.memory.bytes, [&](const auto& need) {
      const int64_t taken = others.on(need.first);
      return need.second == 0 || taken == 0 || taken + need.second <= capacity_.on(need.first);
    });
  }

  // A cache takes RAM only as it fills, and that of a model on its way out will not fill much more.
  bool fits_now(const Resident& model) const {
    if (fits_beside(model, used_)) return true;
    DeviceBytes staying = used_;
    staying.bytes[kRam] -= retired_ram_;
    if (model.predecessor != nullptr) staying.bytes[kRam] -= model.predecessor->memory.on(kRam);
    return fits_beside(model, staying) && free_ram_() >= model.starting_ram;
  }

  // Gives nothing if the model must wait for an earlier one to load and have its turn.
  std::optional<std::vector<Resident*>> victims_for(const Resident& model) const {
    DeviceBytes others = future_;
    for (const Resident* victim : evictable_) others -= victim->memory;
    if (!fits_beside(model, others)) return std::nullopt;
    // All that can stay do so, the most recently used first.
    std::vector<Resident*> victims;
    for (auto victim = evictable_.rbegin(); victim != evictable_.rend(); ++victim) {
      if (fits_beside(model, others += (*victim)->memory)) continue;
      others -= (*victim)->memory;
      victims.push_back(*victim);
    }
    return victims;
  }

  void plan_for(Resident& model) {
    if (!fits_beside(model, permanent_)) return moves_.too_large.push_back(&model);
    const auto victims = victims_for(model);
    if (!victims) return;
    future_ += model.memory;
    for (Resident* victim : *victims) {
      future_ -= victim->memory;
      contested_.insert(victim);
      std::erase(evictable_, victim);
    }
    if (!victims->empty() || is_loading_) return;
    if (fits_now(model)) {
      moves_.load = &model;
      is_loading_ = true;
    } else if (model.predecessor != nullptr) {
      contested_.insert(model.predecessor);
    }
  }

  const std::span<Resident* const> models_;
  const DeviceBytes& capacity_;
  const double now_;
  const std::function<int64_t()>& free_ram_;

  DeviceBytes used_;
  DeviceBytes future_;     // once those that are leaving have left, and those planned for are in
  DeviceBytes permanent_;  // by the models that are always loaded
  int64_t retired_ram_ = 0;
  bool is_loading_ = false;
  std::vector<Resident*> evictable_;  // the first to go comes first
  std::set<const Resident*> contested_;
  Moves moves_;
};

}  // namespace

void Resident::begin_load(double now) {
  phase_ = Phase::kLoading;
  phase_began_at_ = now;
}

void Resident::end_load(double now) {
  phase_ = Phase::kIn;
  load_seconds_ = now - phase_began_at_;
  phase_began_at_ = last_used_ = now;
}

void Resident::begin_unload() {
  phase_ = Phase::kUnloading;
  contest_.reset();
}

void Resident::leave() { phase_ = Phase::kOut; }

uint64_t Resident::admit() {
  ++requests_;
  return next_request_++;
}

void Resident::release(uint64_t request, double now) {
  --requests_;
  last_used_ = now;
  if (!contest_ || request >= contest_->first_later_request) return;
  --contest_->earlier_requests;
  contest_->earlier_ended_at = now;
}

void Resident::set_contested(bool is_wanted_by_another) {
  if (!is_wanted_by_another) return contest_.reset();
  if (!contest_) contest_ = Contest{next_request_, requests_, last_used_};
}

double Resident::moment() const {
  return std::clamp(load_seconds_, kShortestMomentSeconds, kLongestMomentSeconds);
}

// It cannot leave before its earlier requests end, so it would gain nothing by closing before then.
double Resident::closes_at() const {
  if (!contest_ || contest_->earlier_requests > 0) return kNever;
  const double turn = std::max(kShortestTurnSeconds, kLoadsInTurn * load_seconds_);
  return std::max(phase_began_at_ + turn, contest_->earlier_ended_at + moment());
}

double Resident::rests_at() const { return requests_ > 0 ? kNever : last_used_ + moment(); }

double Resident::leaves_at() const {
  if (requests_ > 0) return kNever;
  if (is_retired) return last_used_;
  const double expires_at = last_used_ + idle_seconds.value_or(kNever);
  return contest_ ? std::min({expires_at, rests_at(), closes_at()}) : expires_at;
}

Moves plan_moves(std::span<Resident* const> models, const DeviceBytes& capacity, double now,
                 const std::function<int64_t()>& free_ram) {
  return MovePlanner(models, capacity, now, free_ram).plan();
}

}  // namespace ternd
