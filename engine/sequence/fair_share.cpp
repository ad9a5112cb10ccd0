#include "engine/sequence/fair_share.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace ternd {
namespace {

// A user without sequences is kept so that its debt is, but anyone can make up names.
constexpr int kAbsentUsers = 256;

constexpr double kNobody = std::numeric_limits<double>::infinity();

std::array<Share*, 2> shares_of(const Sequence& sequence) {
  return {sequence.placement.user, &tenant_of(sequence)};
}

// Changes what a share is ordered by, without allocating.
template <typename Change>
void reorder(Share& share, Change change) {
  auto entry = share.parent->waiting.extract(&share);
  change();
  share.parent->waiting.insert(std::move(entry));
}

void forget_absent_users(Share& tenant) {
  if (std::ssize(tenant.members) <= 2 * tenant.sequences + kAbsentUsers) return;
  std::erase_if(tenant.members, [](const auto& user) { return user.second->sequences == 0; });
}

double least_waiting_service(const Share& parent) {
  return parent.waiting.empty() ? kNobody : (*parent.waiting.begin())->service;
}

void advance_clock(Share& parent) {
  parent.clock = std::max(parent.clock, std::min(parent.next_clock, parent.most_service));
}

bool audit_share(const Share& share) {
  if (share.members.empty()) return std::ssize(share.queue) + share.running <= share.sequences;
  size_t waiting = 0;
  for (const auto& [name, member] : share.members) {
    if (!audit_share(*member)) return false;
    if (share.waiting.contains(member.get()) != member->is_waiting()) return false;
    if (member->is_waiting() && member->service < share.clock) return false;
    waiting += member->is_waiting() ? 1 : 0;
  }
  return waiting == share.waiting.size();
}

}  // namespace

bool Share::LeastServedFirst::operator()(const Share* a, const Share* b) const {
  return std::tie(a->service, a->running, a->serial) < std::tie(b->service, b->running, b->serial);
}

void FairShare::join(Sequence& sequence) {
  if (everyone_.sequences++ == 0) start_afresh();
  Share& tenant = member(everyone_, sequence.owner().tenant);
  tenant.weight = sequence.owner().weight;
  forget_absent_users(tenant);
  sequence.placement.user = &member(tenant, sequence.owner().user);
  for (Share* share : shares_of(sequence)) ++share->sequences;
}

void FairShare::leave(Sequence& sequence) {
  --everyone_.sequences;
  for (Share* share : shares_of(sequence)) --share->sequences;
  sequence.placement.user = nullptr;
}

void FairShare::enqueue(Sequence& sequence) {
  sequence.placement.user->queue.insert(&sequence);
  for (Share* share : shares_of(sequence)) {
    reorder(*share, [share] { share->service = std::max(share->service, share->parent->clock); });
    share->parent->waiting.insert(share);
  }
}

void FairShare::dequeue(Sequence& sequence) {
  sequence.placement.user->queue.erase(&sequence);
  for (Share* share : shares_of(sequence)) {
    if (!share->is_waiting()) share->parent->waiting.erase(share);
  }
}

void FairShare::count_running(const Sequence& sequence, int change) {
  for (Share* share : shares_of(sequence)) reorder(*share, [&] { share->running += change; });
}

void FairShare::charge(Sequence& sequence, int tokens) {
  sequence.placement.charged += tokens;
  tenant_of(sequence).counters.served_tokens += tokens;
  add_service(sequence, tokens);
}

void FairShare::add_service(const Sequence& sequence, int tokens) {
  for (Share* share : shares_of(sequence)) {
    Share& parent = *share->parent;
    reorder(*share, [&] {
      share->service = std::max(share->service, parent.clock) + tokens / share->weight;
    });
    parent.most_service = std::max(parent.most_service, share->service);
  }
}

// A running prompt wants more too: it would take the whole step if it could.
void FairShare::end_step(std::span<Sequence* const> running) {
  everyone_.next_clock = least_waiting_service(everyone_);
  for (const Sequence* sequence : running) {
    tenant_of(*sequence).next_clock = least_waiting_service(tenant_of(*sequence));
  }
  for (const Sequence* sequence : running) {
    if (sequence->is_decoding()) continue;
    for (const Share* share : shares_of(*sequence)) {
      share->parent->next_clock = std::min(share->parent->next_clock, share->service);
    }
  }
  advance_clock(everyone_);
  for (const Sequence* sequence : running) advance_clock(tenant_of(*sequence));
}

Sequence& FairShare::first_of(const Share& share) {
  const Share* first = &share;
  while (first->queue.empty()) first = *first->waiting.begin();
  return **first->queue.begin();
}

bool FairShare::audit() const { return audit_share(everyone_); }

Share& FairShare::member(Share& parent, const std::string& name) {
  std::unique_ptr<Share>& share = parent.members[name];
  if (!share) {
    share = std::make_unique<Share>();
    share->parent = &parent;
    if (&parent == &everyone_) share->counters.name = name;
    share->serial = next_serial_++;
  }
  return *share;
}

// Whenever the engine has been empty, which also keeps the counts small enough to be exact.
void FairShare::start_afresh() {
  everyone_.clock = everyone_.most_service = 0;
  for (const auto& [name, tenant] : everyone_.members) {
    tenant->service = tenant->clock = tenant->most_service = 0;
    tenant->members.clear();
  }
}

}  // namespace ternd
