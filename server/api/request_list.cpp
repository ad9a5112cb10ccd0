#include "server/api/request_list.h"

#include <algorithm>

namespace ternd::api {
namespace {

Activity activity_of(const RequestProgress& progress) {
  switch (progress.state) {
    case RequestState::kQueued: return Activity::kQueued;
    case RequestState::kPaused: return Activity::kPaused;
    case RequestState::kPrompt: return Activity::kPrefill;
    case RequestState::kGenerating:
    case RequestState::kFinished: break;
  }
  return progress.stats.generated_tokens > 0 ? Activity::kDecode : Activity::kPrefill;
}

}  // namespace

RequestStatus status_of(const http::RequestHead& head, const Caller& caller,
                        const std::string& model) {
  return {.id = head.id,
          .tenant = caller.tenant->name,
          .user = caller.user,
          .model = model,
          .path = head.path,
          .received = head.received};
}

std::vector<SequenceStatus> look_at(const std::vector<RequestWatch>& watches) {
  std::vector<SequenceStatus> sequences;
  for (const RequestWatch& watch : watches) {
    const RequestProgress progress = watch.progress();
    sequences.push_back({activity_of(progress), progress.state == RequestState::kFinished,
                         progress.stats.generated_tokens});
  }
  return sequences;
}

// Clients repeat a request that got a 409 or a 5xx, which would undo the cancellation.
ApiError cancellation() {
  return ApiError(410, "cancelled", "The request was cancelled through /v1/requests.");
}

RequestList::Entry::Entry(RequestList& list, RequestStatus status, Controls controls)
    : list_(list) {
  const std::lock_guard lock(list.mutex_);
  status.number = list.next_number_++;
  row_ = list.rows_.insert(list.rows_.end(), {std::move(status), std::move(controls)});
}

RequestList::Entry::~Entry() {
  const std::lock_guard lock(list_.mutex_);
  list_.rows_.erase(row_);
}

std::vector<RequestStatus> RequestList::statuses(std::string_view tenant) const {
  std::vector<RequestStatus> found;
  std::unique_lock lock(mutex_);
  for (const Row& row : rows_) {
    if (is_shown(row, tenant)) found.emplace_back(row.status).sequences = row.controls.look();
  }
  lock.unlock();
  std::ranges::sort(found, {}, &RequestStatus::received);
  return found;
}

bool RequestList::cancel(std::string_view id, std::string_view tenant) {
  const std::lock_guard lock(mutex_);
  std::vector<Row*> found;
  for (Row& row : rows_) {
    if (!is_shown(row, tenant) || row.status.id != id) continue;
    if (!found.empty() && found.front()->status.tenant != row.status.tenant) {
      throw ApiError(400, "invalid_value",
                     "Several tenants have a request with this id. Name one with ?tenant=NAME.",
                     "tenant");
    }
    found.push_back(&row);
  }
  for (Row* row : found) {
    row->is_cancelled = true;
    row->controls.cancel();
  }
  return !found.empty();
}

bool RequestList::is_shown(const Row& row, std::string_view tenant) {
  return !row.is_cancelled && (tenant.empty() || row.status.tenant == tenant);
}

}  // namespace ternd::api
