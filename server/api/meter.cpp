#include "server/api/meter.h"

#include <cmath>

#include "server/api/limit_replies.h"
#include "server/api/request_log.h"

namespace ternd::api {
namespace {

Rejection rejection_for(Limit limit) {
  switch (limit) {
    case Limit::kRequestsPerMinute: return Rejection::kRequestsPerMinute;
    case Limit::kTokensPerMinute: return Rejection::kTokensPerMinute;
    case Limit::kTokensPerDay: return Rejection::kTokensPerDay;
    case Limit::kConcurrency: return Rejection::kConcurrentRequests;
    case Limit::kQueue: break;
  }
  return Rejection::kQueueFull;
}

[[noreturn]] void refuse_over_limit(Service& service, const Tenant& tenant,
                                    const LimitReached& reached) {
  service.metrics.count_rejection(tenant.name, rejection_for(reached.limit));
  throw limit_error(reached);
}

int64_t nearest_ms(double seconds) { return std::llround(seconds * 1000); }

boost::json::object log_details(const UsageRecord& record, int choices) {
  return {{"choices", choices},
          {"prompt_tokens", record.prompt_tokens},
          {"cached_tokens", record.cached_tokens},
          {"completion_tokens", record.completion_tokens},
          {"queue_ms", record.queue_ms},
          {"prefill_ms", record.prefill_ms},
          {"decode_ms", record.decode_ms}};
}

}  // namespace

void Meter::check(Service& service, const Tenant& tenant, int sequences) {
  try {
    service.accounts.limiter.check(tenant, sequences);
  } catch (const LimitReached& reached) {
    refuse_over_limit(service, tenant, reached);
  }
}

Meter::Meter(const Post& post, int sequences)
    : service_(post.service),
      model_(post.model()),
      head_{.path = post.head.path, .id = post.head.id, .received = post.head.received},
      caller_(post.caller),
      wake_(post.wake),
      sequences_(sequences) {
  try {
    permit_.emplace(service_.accounts.limiter, *caller_.tenant, sequences);
  } catch (const LimitReached& reached) {
    refuse_over_limit(service_, *caller_.tenant, reached);
  }
  headers_ = limit_headers(permit_->standing());
}

void Meter::charge(const Usage& so_far) {
  const int64_t tokens = so_far.prompt_tokens - so_far.cached_tokens + so_far.generated_tokens;
  if (tokens != charged_tokens_) permit_->charge(tokens - charged_tokens_);
  charged_tokens_ = tokens;
}

void Meter::close(std::string_view outcome, const Usage& used) {
  charge(used);
  permit_.reset();
  const BudgetClock::Reading now = service_.accounts.clock.read();
  UsageRecord record{.ended_at_ms = nearest_ms(now.system),
                     .request_id = head_.id,
                     .tenant = caller_.tenant->name,
                     .key_id = caller_.key_id,
                     .user = caller_.user,
                     .model = model_.name,
                     .path = head_.path,
                     .outcome = std::string(outcome),
                     .prompt_tokens = used.prompt_tokens,
                     .cached_tokens = used.cached_tokens,
                     .completion_tokens = used.generated_tokens,
                     .reasoning_tokens = used.reasoning_tokens,
                     .queue_ms = nearest_ms(used.load_seconds + used.queue_seconds),
                     .prefill_ms = nearest_ms(used.prefill_seconds),
                     .decode_ms = nearest_ms(used.decode_seconds),
                     .clock_offset_ms = nearest_ms(now.budget - now.system)};
  log_request(head_, &caller_, outcome, log_details(record, sequences_));
  if (Ledger* ledger = service_.accounts.ledger.get()) {
    receipt_.emplace(*ledger, std::move(record), wake_);
  }
}

void Meter::abandon(const Usage& used, bool has_failed) {
  if (model_.engine.health().failure) return close("failed", used);
  if (service_.phase == Service::Phase::kAborting) return close("shutdown", used);
  close(has_failed ? "failed" : "cancelled", used);
}

}  // namespace ternd::api
