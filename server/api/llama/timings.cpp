#include "server/api/llama/dialect.h"

#include <boost/json/value.hpp>
#include <cmath>

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

void add_phase(json::object& timings, const std::string& phase, int64_t count, double seconds) {
  const auto tokens = static_cast<double>(count);
  timings[phase + "_n"] = count;
  timings[phase + "_ms"] = seconds * 1000;
  timings[phase + "_per_token_ms"] = count > 0 ? seconds * 1000 / tokens : 0;
  timings[phase + "_per_second"] = seconds > 0 ? tokens / seconds : 0;
}

}  // namespace

json::object timings_json(const Usage& usage) {
  json::object timings{{"cache_n", usage.cached_tokens}};
  add_phase(timings, "prompt", usage.prompt_tokens - usage.cached_tokens, usage.prefill_seconds);
  add_phase(timings, "predicted", usage.generated_tokens, usage.decode_seconds);
  timings["draft_n"] = usage.drafted_tokens;
  timings["draft_n_accepted"] = usage.accepted_tokens;
  return timings;
}

json::object progress_json(const PromptProgress& progress) {
  return {{"total", progress.total},
          {"cache", progress.cached},
          {"processed", progress.done},
          {"time_ms", std::llround(progress.seconds * 1000)}};
}

}  // namespace ternd::api::llama
