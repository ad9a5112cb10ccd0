#include "server/api/model_wait.h"

#include "server/api/engine_work.h"
#include "server/api/request_log.h"

namespace ternd::api {
namespace {

const StreamForm* stream_wanted(const StreamForm* form, const Field& body) {
  return form != nullptr && body["stream"].boolean_or(form->is_default) ? form : nullptr;
}

}  // namespace

ModelWait::ModelWait(ModelClaim claim, const Call& call, size_t body_bytes,
                     const StreamForm* stream, const http::Wake& wake, Continuation continuation)
    : service_(call.service),
      head_{.path = call.head.path, .id = call.head.id, .received = call.head.received},
      caller_(call.caller),
      ticket_(std::move(claim.ticket)),
      body_bytes_(body_bytes),
      stream_(stream_wanted(stream, call.body)),
      continuation_(std::move(continuation)),
      memory_(std::in_place, service_, *caller_.tenant, body_bytes) {
  RequestList::Controls controls{.look = [] { return std::vector<SequenceStatus>(1); },
                                 .cancel =
                                     [this, wake] {
                                       is_cancelled_ = true;
                                       wake();
                                     }};
  entry_.emplace(service_.requests, status_of(head_, caller_, claim.name), std::move(controls));
}

ModelWait::~ModelWait() {
  if (entry_) log_request(head_, &caller_, "cancelled", {});
}

bool ModelWait::poll() {
  try {
    return model() != nullptr;
  } catch (const ApiError&) {
    return true;  // the continuation meets it again
  }
}

std::string ModelWait::keep_alive() {
  has_begun_stream_ = stream_ != nullptr;
  return has_begun_stream_ ? std::string(stream_->keep_alive) : std::string();
}

http::Reply ModelWait::resume() {
  entry_.reset();
  memory_.reset();
  return continuation_(*this);
}

ModelHandle ModelWait::model() const {
  if (is_cancelled_) throw cancellation();
  if (service_.phase == Service::Phase::kAborting) service_.check_open();  // throws
  return ticket_.take();
}

double ModelWait::seconds() const { return seconds_since(start_); }

}  // namespace ternd::api
