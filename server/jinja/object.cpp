#include "server/jinja/object.h"

#include "engine/base/error.h"
#include "kernels/check.h"
#include "server/jinja/value.h"

namespace ternd::jinja {
namespace {

thread_local Object* to_destroy = nullptr;
thread_local bool destroying = false;
thread_local CycleBreaker* cycle_breaker = nullptr;

}  // namespace

Value Object::attribute(const Value& name) { return Value::undefined(name); }

Value Object::call(const Arguments&) { fail("a {} cannot be called", type_name()); }

void Object::destroy(Object* object) {
  object->next_to_destroy_ = std::exchange(to_destroy, object);
  if (destroying) return;
  destroying = true;
  while (to_destroy) delete std::exchange(to_destroy, to_destroy->next_to_destroy_);
  destroying = false;
}

std::shared_ptr<Object> share(Object* object) {
  return {object, &Object::destroy, MeteredAllocator<Object>()};
}

CycleBreaker::CycleBreaker() {
  TERND_CHECK(!cycle_breaker);
  cycle_breaker = this;
}

CycleBreaker::~CycleBreaker() {
  cycle_breaker = nullptr;
  for (const std::weak_ptr<Object>& weak : watched_) {
    if (const std::shared_ptr<Object> object = weak.lock()) object->clear();
  }
}

void CycleBreaker::watch(const std::shared_ptr<Object>& object) {
  TERND_CHECK(cycle_breaker);
  if (!std::exchange(object->watched_, true)) cycle_breaker->watched_.push_back(object);
}

}  // namespace ternd::jinja
