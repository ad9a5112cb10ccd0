#include "server/tenants/limiter.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace ternd {
namespace {

constexpr double kSecondsPerMinute = 60;
constexpr double kBusyWaitSeconds = 1;
// Another replica's tokens are out of sight between their request's end and its row's arrival.
constexpr double kLongestDipSeconds = 2;

using PerMinute = std::optional<int64_t>;

double day_of(double time) { return std::floor(time / kSecondsPerDay); }

double per_second(int64_t per_minute) {
  return static_cast<double>(per_minute) / kSecondsPerMinute;
}

double after_refill(double spent, PerMinute limit, double seconds) {
  return limit ? std::max(spent - seconds * per_second(*limit), 0.0) : 0;
}

// A lower limit may empty the balance, but what was spent within the old one is no overdraft.
double after_change(double spent, PerMinute from, PerMinute to) {
  if (!from || !to || *to >= *from) return spent;
  const double overdraft = std::max(spent - static_cast<double>(*from), 0.0);
  return std::min(spent, static_cast<double>(*to) + overdraft);
}

double spent_by_own_limit(const MinuteUse& other, PerMinute limit, double age) {
  if (other.limit == 0) return 0;
  return after_change(after_refill(other.recent, other.limit, age), other.limit, limit);
}

// Gives the seconds until one whole request or token is available, or at most 0 if one is already.
double wait_for_one(double spent, PerMinute limit) {
  return limit ? (spent + 1 - static_cast<double>(*limit)) / per_second(*limit) : 0;
}

std::optional<Allowance> minute_allowance(double spent, PerMinute limit) {
  if (!limit) return std::nullopt;
  const int64_t remaining = *limit - static_cast<int64_t>(std::ceil(spent));
  return Allowance{*limit, std::max<int64_t>(remaining, 0), spent / per_second(*limit)};
}

}  // namespace

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void Limiter::Account::advance(double now) {
  const double seconds = std::max(now - time, 0.0);  // the clock may be set back
  recent_requests = after_refill(recent_requests, limits.requests_per_minute, seconds);
  recent_tokens = after_refill(recent_tokens, limits.tokens_per_minute, seconds);
  if (day_of(now) > day) tokens_today = 0;
  if (now >= elsewhere_until) tokens_elsewhere = 0;
  day = std::max(day, day_of(now));
  time = now;
}

void Limiter::Account::set_limits(const TenantLimits& fresh) {
  recent_requests =
      after_change(recent_requests, limits.requests_per_minute, fresh.requests_per_minute);
  recent_tokens = after_change(recent_tokens, limits.tokens_per_minute, fresh.tokens_per_minute);
  limits = fresh;
}

double Limiter::Account::seconds_to_midnight() const { return (day + 1) * kSecondsPerDay - time; }

Standing Limiter::Account::standing() const {
  Standing left{minute_allowance(recent_requests, limits.requests_per_minute),
                minute_allowance(recent_tokens, limits.tokens_per_minute)};
  if (const auto budget = limits.tokens_per_day) {
    const int64_t remaining = std::max<int64_t>(*budget - all_tokens_today(), 0);
    if (!left.tokens || remaining <= left.tokens->remaining) {
      left.tokens = Allowance{*budget, remaining, seconds_to_midnight()};
    }
  }
  return left;
}

Limiter::Limiter(int slots, const TokensByTenant& spent_today, WallClock clock,
                 int64_t queue_length)
    : slots_(slots), queue_length_(queue_length), clock_(std::move(clock)) {
  const double now = clock_();
  for (const auto& [name, tokens] : spent_today) {
    accounts_[name] = {.time = now, .day = day_of(now), .tokens_today = tokens};
  }
}

void Limiter::check(const Tenant& tenant, int sequences) {
  const std::lock_guard lock(mutex_);
  checked_account(tenant, sequences);
}

ActivityByTenant Limiter::activity() {
  const std::lock_guard lock(mutex_);
  const double now = clock_();
  ActivityByTenant all;
  for (auto& [name, own] : accounts_) {
    own.advance(now);
    all[name] = {
        {own.total_requests, own.recent_requests, own.limits.requests_per_minute.value_or(0)},
        {own.total_tokens, own.recent_tokens, own.limits.tokens_per_minute.value_or(0)},
        own.open_requests,
        own.open_tokens,
        own.tokens_today};
  }
  return all;
}

void Limiter::set_elsewhere(const Tenant& tenant, const Elsewhere& others) {
  const std::lock_guard lock(mutex_);
  Account& account = current_account(tenant);
  account.open_elsewhere = others.open_requests;
  const int64_t tokens = std::max<int64_t>(others.tokens_today, 0);
  const bool may_be_dip = account.time - account.elsewhere_since < kLongestDipSeconds;
  if (tokens < account.tokens_elsewhere && may_be_dip) return;
  account.tokens_elsewhere = tokens;
  account.elsewhere_since = account.time;
  account.elsewhere_until = account.time + others.seconds_to_midnight;
}

void Limiter::forget_open_elsewhere() {
  const std::lock_guard lock(mutex_);
  for (auto& entry : accounts_) entry.second.open_elsewhere = 0;
}

void Limiter::charge_balances(const Tenant& tenant, int64_t requests, int64_t tokens) {
  if (requests == 0 && tokens == 0) return;
  const std::lock_guard lock(mutex_);
  Account& account = current_account(tenant);
  account.recent_requests += static_cast<double>(requests);
  account.recent_tokens += static_cast<double>(tokens);
}

void Limiter::match_balances(const Tenant& tenant, const Activity& other, double age) {
  const std::lock_guard lock(mutex_);
  Account& own = current_account(tenant);
  own.recent_requests = std::max(
      own.recent_requests, spent_by_own_limit(other.requests, own.limits.requests_per_minute, age));
  own.recent_tokens = std::max(own.recent_tokens,
                               spent_by_own_limit(other.tokens, own.limits.tokens_per_minute, age));
}

Limiter::Account& Limiter::current_account(const Tenant& tenant) {
  Account& account = accounts_[tenant.name];
  account.advance(clock_());
  account.set_limits(tenant.limits);
  return account;
}

// The limit that lasts longest is the one to report. LiteLLM sorts errors by the words "rate
// limit", so only those that pass by themselves within minutes have them.
Limiter::Account& Limiter::checked_account(const Tenant& tenant, int sequences) {
  const TenantLimits& limits = tenant.limits;
  Account& account = current_account(tenant);
  const auto reached = [&](Limit limit, double wait, std::string_view form, int64_t size) {
    return LimitReached(limit, wait, account.standing(), fmt::format(fmt::runtime(form), size));
  };

  if (limits.tokens_per_day && account.all_tokens_today() >= *limits.tokens_per_day) {
    throw reached(Limit::kTokensPerDay, account.seconds_to_midnight(),
                  "The budget of {} tokens a day is spent. It is renewed at 00:00 UTC.",
                  *limits.tokens_per_day);
  }
  const double request_wait = wait_for_one(account.recent_requests, limits.requests_per_minute);
  const double token_wait = wait_for_one(account.recent_tokens, limits.tokens_per_minute);
  if (limits.tokens_per_minute && token_wait > std::max(request_wait, 0.0)) {
    throw reached(Limit::kTokensPerMinute, token_wait, "Rate limit reached: {} tokens a minute.",
                  *limits.tokens_per_minute);
  }
  if (limits.requests_per_minute && request_wait > 0) {
    throw reached(Limit::kRequestsPerMinute, request_wait,
                  "Rate limit reached: {} requests a minute.", *limits.requests_per_minute);
  }
  const int64_t open_requests = account.open_requests + account.open_elsewhere;
  if (limits.concurrent_requests && open_requests >= *limits.concurrent_requests) {
    throw reached(Limit::kConcurrency, kBusyWaitSeconds, "Rate limit reached: {} requests at once.",
                  *limits.concurrent_requests);
  }
  // A request with more choices than the queue holds is served alone, or no retry could succeed.
  const int64_t open = account.open_sequences;
  const int64_t queue_length = limits.queue_length.value_or(queue_length_);
  if (open > 0 && open + sequences > slots_ + queue_length) {
    throw reached(
        Limit::kQueue, kBusyWaitSeconds,
        "This tenant's queue, of {} sequences, has no room for the request (limits.queue_length).",
        queue_length);
  }
  return account;
}

Limiter::Permit::Permit(Limiter& limiter, const Tenant& tenant, int sequences)
    : limiter_(limiter), sequences_(sequences) {
  const std::lock_guard lock(limiter_.mutex_);
  account_ = &limiter_.checked_account(tenant, sequences);
  account_->recent_requests += 1;
  account_->total_requests += 1;
  account_->open_requests += 1;
  account_->open_sequences += sequences;
  standing_ = account_->standing();
}

Limiter::Permit::~Permit() {
  const std::lock_guard lock(limiter_.mutex_);
  account_->open_requests -= 1;
  account_->open_sequences -= sequences_;
  account_->open_tokens -= tokens_;
}

void Limiter::Permit::charge(int64_t tokens) {
  const std::lock_guard lock(limiter_.mutex_);
  account_->advance(limiter_.clock_());
  account_->recent_tokens += static_cast<double>(tokens);
  account_->tokens_today += tokens;
  account_->total_tokens += tokens;
  account_->open_tokens += tokens;
  tokens_ += tokens;
}

void Limiter::Permit::end_sequence() {
  const std::lock_guard lock(limiter_.mutex_);
  account_->open_sequences -= 1;
  sequences_ -= 1;
}

}  // namespace ternd
