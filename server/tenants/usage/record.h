#pragma once

#include <boost/json/array.hpp>
#include <cstdint>
#include <string>
#include <string_view>

namespace ternd {

// One row of the ledger.
struct UsageRecord {
  int64_t charged_tokens() const { return prompt_tokens - cached_tokens + completion_tokens; }

  int64_t ended_at_ms = 0;  // since 1970
  std::string request_id;
  std::string tenant;
  std::string key_id;
  std::string user;
  std::string model;
  std::string path;
  std::string outcome;
  int64_t prompt_tokens = 0;  // cached ones included
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;  // reasoning included
  int64_t reasoning_tokens = 0;
  int64_t queue_ms = 0;
  int64_t prefill_ms = 0;
  int64_t decode_ms = 0;
  int64_t request_count = 1;    // more in a row of totals
  int64_t clock_offset_ms = 0;  // the budgets' clock, less the system's
};

inline constexpr std::string_view kRecordColumns =
    "ended_at_ms, request_id, tenant, key_id, user, model, path, outcome, prompt_tokens, "
    "cached_tokens, completion_tokens, reasoning_tokens, queue_ms, prefill_ms, decode_ms, "
    "request_count, clock_offset_ms";

// Gives the values in the order of kRecordColumns.
boost::json::array record_values(const UsageRecord& record);

// Throws a std::exception for values of another number or type.
UsageRecord record_from_values(const boost::json::value& values);

// A model is named after a file, whose name may be any bytes. This puts U+FFFD for a NUL and for
// what is not UTF-8, which PostgreSQL's text cannot hold.
std::string plain_text(std::string_view bytes);

inline constexpr int64_t kMsPerDay = 86'400'000;

// Milliseconds since 1970, by the system's clock.
int64_t unix_ms();

}  // namespace ternd
