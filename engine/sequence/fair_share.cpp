#include "engine/sequence/fair_share.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <vector>

namespace ternd {
namespace {

// An absent user's count is kept, but only up to a limit, since clients can make up any names.
constexpr int kAbsentUsers = 256;

constexpr double kNobody = std::numeric_limits<double>::infinity();

std::array<OwnerNode*, 2> owners_of(const Sequence& sequence) {
  return {sequence.placement.user, &tenant_of(sequence)};
}

// Changes a node's sort key, and keeps its parent's `waiting` sorted without allocating.
template <typename Change>
void reorder(OwnerNode& node, Change change) {
  auto entry = node.parent->waiting.extract(&node);
  change();
  node.parent->waiting.insert(std::move(entry));
}

void forget_absent_users(OwnerNode& tenant) {
  if (std::ssize(tenant.children) <= 2 * tenant.sequences + kAbsentUsers) return;
  std::erase_if(tenant.children, [](const auto& user) { return user.second->sequences == 0; });
}

double least_served_waiting(const OwnerNode& parent) {
  return parent.waiting.empty() ? kNobody : (*parent.waiting.begin())->served;
}

void raise_floor(OwnerNode& parent) {
  parent.floor = std::max(parent.floor, std::min(parent.next_floor, parent.most_served));
}

bool audit_node(const OwnerNode& node) {
  if (node.children.empty()) return std::ssize(node.queue) + node.running <= node.sequences;
  size_t waiting = 0;
  for (const auto& [name, child] : node.children) {
    if (!audit_node(*child)) return false;
    if (node.waiting.contains(child.get()) != child->is_waiting()) return false;
    if (child->is_waiting() && child->served < node.floor) return false;
    waiting += child->is_waiting() ? 1 : 0;
  }
  return waiting == node.waiting.size();
}

}  // namespace

bool OwnerNode::LeastServedFirst::operator()(const OwnerNode* a, const OwnerNode* b) const {
  return std::tie(a->served, a->running, a->serial) < std::tie(b->served, b->running, b->serial);
}

void FairShare::join(Sequence& sequence) {
  if (root_.sequences++ == 0) reset_counts();
  OwnerNode& tenant = child(root_, sequence.owner().tenant);
  tenant.weight = tenant.full_weight = sequence.owner().weight;
  forget_absent_users(tenant);
  sequence.placement.user = &child(tenant, sequence.owner().user);
  for (OwnerNode* node : owners_of(sequence)) ++node->sequences;
}

void FairShare::leave(Sequence& sequence) {
  --root_.sequences;
  for (OwnerNode* node : owners_of(sequence)) --node->sequences;
  sequence.placement.user = nullptr;
}

void FairShare::enqueue(Sequence& sequence) {
  sequence.placement.user->queue.insert(&sequence);
  for (OwnerNode* node : owners_of(sequence)) {
    reorder(*node, [node] { node->served = std::max(node->served, node->parent->floor); });
    node->parent->waiting.insert(node);
  }
}

void FairShare::dequeue(Sequence& sequence) {
  sequence.placement.user->queue.erase(&sequence);
  for (OwnerNode* node : owners_of(sequence)) {
    if (!node->is_waiting()) node->parent->waiting.erase(node);
  }
}

void FairShare::count_running(const Sequence& sequence, int change) {
  for (OwnerNode* node : owners_of(sequence)) reorder(*node, [&] { node->running += change; });
}

void FairShare::charge(Sequence& sequence, int tokens) {
  sequence.placement.charged += tokens;
  tenant_of(sequence).counters.served_tokens += tokens;
  add_served(sequence, tokens);
}

void FairShare::add_served(const Sequence& sequence, int tokens) {
  for (OwnerNode* node : owners_of(sequence)) {
    OwnerNode& parent = *node->parent;
    reorder(*node,
            [&] { node->served = std::max(node->served, parent.floor) + tokens / node->weight; });
    parent.most_served = std::max(parent.most_served, node->served);
  }
}

// An owner wants more if it has a queued sequence, or a running prompt, which could fill any step.
void FairShare::end_step(std::span<Sequence* const> running) {
  root_.next_floor = least_served_waiting(root_);
  for (const Sequence* sequence : running) {
    tenant_of(*sequence).next_floor = least_served_waiting(tenant_of(*sequence));
  }
  for (const Sequence* sequence : running) {
    if (sequence->is_decoding()) continue;
    for (const OwnerNode* node : owners_of(*sequence)) {
      node->parent->next_floor = std::min(node->parent->next_floor, node->served);
    }
  }
  raise_floor(root_);
  for (const Sequence* sequence : running) raise_floor(tenant_of(*sequence));
}

Sequence& FairShare::first_of(const OwnerNode& node) {
  const OwnerNode* first = &node;
  while (first->queue.empty()) first = *first->waiting.begin();
  return **first->queue.begin();
}

bool FairShare::has_work_of(const std::string& tenant) const {
  const auto found = root_.children.find(tenant);
  return found != root_.children.end() && found->second->has_work();
}

void FairShare::report(const EngineStats& counters, EngineStats& stats) const {
  std::vector<TenantStats> tenants = std::move(stats.tenants);
  tenants.resize(root_.children.size());
  stats = counters;
  auto entry = tenants.begin();
  for (const auto& [name, node] : root_.children) {
    TenantStats& tenant = *entry++ = node->counters;
    tenant.running = node->running;
    tenant.waiting = node->sequences - node->running;
    stats.running += tenant.running;
    stats.waiting += tenant.waiting;
    stats.preemptions += tenant.preemptions;
    stats.cache_query_tokens += tenant.cache_query_tokens;
    stats.cache_hit_tokens += tenant.cache_hit_tokens;
  }
  stats.tenants = std::move(tenants);
}

bool FairShare::audit() const { return audit_node(root_); }

OwnerNode& FairShare::child(OwnerNode& parent, const std::string& name) {
  std::unique_ptr<OwnerNode>& node = parent.children[name];
  if (!node) {
    node = std::make_unique<OwnerNode>();
    node->parent = &parent;
    if (&parent == &root_) node->counters.name = name;
    node->serial = next_serial_++;
  }
  return *node;
}

// This runs whenever the engine has been empty, which keeps the counts small enough to be exact.
void FairShare::reset_counts() {
  root_.floor = root_.most_served = 0;
  for (const auto& [name, tenant] : root_.children) {
    tenant->served = tenant->floor = tenant->most_served = 0;
    tenant->children.clear();
  }
}

}  // namespace ternd
