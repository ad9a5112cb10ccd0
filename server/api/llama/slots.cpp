#include "server/api/llama/dialect.h"

#include <algorithm>

#include "server/api/model_choice.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

struct SlotUse {
  int slots = 0;
  int busy = 0;
  int context = 0;
  bool is_speculative = false;
};

// A model that is being replaced is loaded twice.
SlotUse slot_use(const std::string& name, const ModelRegistry& models) {
  SlotUse use;
  models.for_each_loaded([&](const ServedModel& model) {
    if (model.name != name) return;
    const EngineStats stats = model.engine.stats();
    use.slots = std::max(use.slots, model.slots);
    use.busy += stats.running;
    use.context = model.engine.limits().context;
    use.is_speculative = model.engine.limits().verified_rows > 0;
  });
  return use;
}

json::object task_json(const RequestStatus& request, const SequenceStatus& sequence) {
  const bool has_limit = request.max_tokens != kNoTokenLimit;
  const int limit = has_limit ? request.max_tokens : -1;
  json::array next_token;
  next_token.emplace_back(
      json::object{{"has_next_token", true},
                   {"n_remain", has_limit ? limit - sequence.generated_tokens : -1},
                   {"n_decoded", sequence.generated_tokens}});
  return {{"id_task", request.number},
          {"params", json::object{{"n_predict", limit}, {"max_tokens", limit}}},
          {"next_token", std::move(next_token)}};
}

// Describes the running sequences that the caller may see.
std::vector<json::object> visible_tasks(const std::string& model, const Call& call) {
  const Tenant& tenant = *call.caller.tenant;
  std::vector<json::object> tasks;
  for (const RequestStatus& request :
       call.service.requests.statuses(tenant.admin ? "" : tenant.name)) {
    if (request.model != model) continue;
    for (const SequenceStatus& sequence : request.sequences) {
      if (sequence.is_finished || sequence.activity < Activity::kPrefill) continue;
      tasks.push_back(task_json(request, sequence));
    }
  }
  return tasks;
}

}  // namespace

// A sequence has no slot of its own, so the busy slots are simply the first.
http::Response get_slots(const Call& call) {
  if (!call.service.has_slots_route) {
    throw ApiError(501, "not_supported", "/slots is turned off (--no-slots).");
  }
  const std::string model = choose_model(call.body["model"].string_or(""), Task::kAny, call).name;
  const SlotUse use = slot_use(model, call.service.models);
  const std::string_view must_have_room = call.body["fail_on_no_slot"].string_or("0");
  if (must_have_room != "0" && use.slots > 0 && use.busy >= use.slots) {
    throw ApiError(503, "no_free_slot", "Every slot is busy.");
  }
  std::vector<json::object> tasks = visible_tasks(model, call);
  json::array slots;
  for (int i = 0; i < use.slots; ++i) {
    const bool is_visible = i < std::ssize(tasks);
    json::object slot = is_visible ? std::move(tasks[i]) : json::object();
    slot["id"] = i;
    slot["n_ctx"] = use.context;
    slot["speculative"] = use.is_speculative;
    slot["is_processing"] = is_visible || i < use.busy;
    slots.emplace_back(std::move(slot));
  }
  return {.body = json_text(slots)};
}

}  // namespace ternd::api::llama
