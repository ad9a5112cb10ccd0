#include "server/reply/constraints/constraint_compiler.h"

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>
#include <vector>

#include "engine/grammar/grammar_constraint.h"
#include "server/base/api_error.h"
#include "server/reply/constraints/calls_apart.h"
#include "server/reply/constraints/reasoning_budget.h"
#include "server/reply/constraints/reply_grammar.h"
#include "server/reply/constraints/text_automata.h"

namespace ternd {
namespace {

constexpr size_t kBytesOfContinued = 48;  // for each byte, which may open a bracket

// Keeps the most recently used constraints.
class ConstraintCache {
 public:
  struct Entry {
    std::string tenant;
    std::string key;
    std::shared_ptr<const Constraint> constraint;
    size_t bytes;
  };

  std::shared_ptr<const Constraint> find(std::string_view tenant, std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
      return entry.tenant == tenant && entry.key == key;
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->constraint;
  }

  void add(Entry entry) {
    if (entry.bytes > kMaxBytes / 2) return;
    std::list<Entry> evicted;  // freed outside the lock
    const std::lock_guard lock(mutex_);
    bytes_ += entry.bytes;
    entries_.push_front(std::move(entry));
    while (bytes_ > kMaxBytes || entries_.size() > kMaxEntries) {
      bytes_ -= entries_.back().bytes;
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

 private:
  static constexpr size_t kMaxEntries = 128;
  static constexpr size_t kMaxBytes = size_t{64} << 20;

  std::mutex mutex_;
  std::list<Entry> entries_;  // latest first
  size_t bytes_ = 0;
};

// Bounds the memory of each tenant's grammars that are in use. A short schema can give a grammar of
// many megabytes, which its request keeps while it is queued.
class LiveGrammars {
 public:
  void check_room(std::string_view tenant) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const Entry& entry) { return entry.constraint.expired(); });
    size_t bytes = 0;
    for (const Entry& entry : entries_) bytes += entry.tenant == tenant ? entry.bytes : 0;
    if (bytes < kMaxTenantBytes) return;
    throw api::ApiError(503, "queue_full",
                        "The schemas of this tenant's unfinished requests take too much memory.")
        .with_headers({{"Retry-After", "1"}});
  }

  void add(std::string_view tenant, std::weak_ptr<const Constraint> constraint, size_t bytes) {
    const std::lock_guard lock(mutex_);
    entries_.push_back({std::string(tenant), std::move(constraint), bytes});
  }

 private:
  struct Entry {
    std::string tenant;
    std::weak_ptr<const Constraint> constraint;
    size_t bytes;
  };

  static constexpr size_t kMaxTenantBytes = size_t{256} << 20;  // well above what the cache keeps

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace

class ConstraintCompiler::Impl {
 public:
  Impl(const Tokenizer& tokenizer, const std::vector<ReplyFormat>& formats)
      : index(constraints::index_tokens(tokenizer, formats)) {}

  std::shared_ptr<const Constraint> compile(const constraints::ReplyPlan& plan,
                                            std::string_view tenant) {
    std::string key = plan.key();
    if (auto known = cache.find(tenant, key)) return known;
    live.check_room(tenant);
    grammar::Grammar grammar;
    const grammar::NodeId root = constraints::add_reply(plan, grammar);
    const size_t bytes = grammar.memory() + key.size() + kBytesOfContinued * plan.continued.size();
    std::shared_ptr<const Constraint> constraint;
    try {
      constraint =
          grammar::make_constraint(std::move(grammar), root, index, tenant, plan.continued);
    } catch (const Error& error) {
      throw api::ApiError(400, "invalid_value",
                          fmt::format("The assistant's message cannot be continued under '{}', "
                                      "since {}.",
                                      plan.schema_field, error.what()),
                          plan.schema_field);
    }
    live.add(tenant, constraint, bytes);
    cache.add({std::string(tenant), std::move(key), constraint, bytes});
    return constraint;
  }

  const std::shared_ptr<const grammar::TokenIndex> index;
  ConstraintCache cache;
  LiveGrammars live;
};

ConstraintCompiler::ConstraintCompiler(const Tokenizer& tokenizer,
                                       const std::vector<ReplyFormat>& formats)
    : impl_(std::make_shared<Impl>(tokenizer, formats)) {}

std::shared_ptr<const Constraint> ConstraintCompiler::compile(const ReplyRules& rules,
                                                              const ReplyFormat& format,
                                                              const boost::json::array& tools,
                                                              std::string_view tenant) const {
  const constraints::ReplyPlan plan(rules, format, tools);
  auto constraint = plan.needs_grammar() ? impl_->compile(plan, tenant) : nullptr;
  if (plan.answer_may_pass_for_call()) {
    constraint = constraints::keep_calls_apart(
        std::move(constraint), impl_->compile(plan.with_only_calls(), tenant), plan, *impl_->index);
  }
  const int budget = rules.reasoning_budget.value_or(-1);
  const bool has_budget = budget >= 0 && budget < std::numeric_limits<int>::max();
  if (!has_budget || format.thinking == Thinking::kNever) return constraint;
  return constraints::limit_reasoning(std::move(constraint), budget, format, *impl_->index);
}

}  // namespace ternd
