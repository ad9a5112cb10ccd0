#include "server/tenants/usage/record.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <chrono>
#include <tuple>

#include "engine/base/utf8.h"

namespace ternd {
namespace {

template <typename Record>
auto fields_of(Record& r) {
  return std::tie(r.ended_at_ms, r.request_id, r.tenant, r.key_id, r.user, r.model, r.path,
                  r.outcome, r.prompt_tokens, r.cached_tokens, r.completion_tokens,
                  r.reasoning_tokens, r.queue_ms, r.prefill_ms, r.decode_ms, r.request_count,
                  r.clock_offset_ms);
}

}  // namespace

boost::json::array record_values(const UsageRecord& record) {
  boost::json::array values;
  std::apply([&](const auto&... field) { (values.push_back(boost::json::value_from(field)), ...); },
             fields_of(record));
  return values;
}

UsageRecord record_from_values(const boost::json::value& values) {
  UsageRecord record;
  size_t index = 0;
  const auto read = [&]<typename Field>(Field& field) {
    field = boost::json::value_to<Field>(values.at(index++));
  };
  std::apply([&](auto&... field) { (read(field), ...); }, fields_of(record));
  return record;
}

std::string plain_text(std::string_view bytes) {
  std::string text(bytes);
  std::ranges::replace(text, '\0', '\xFF');
  return is_valid_utf8(text) ? text : to_valid_utf8(text);
}

int64_t unix_ms() {
  const auto elapsed = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(elapsed).count();
}

}  // namespace ternd
