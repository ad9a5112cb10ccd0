#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "server/jinja/budget.h"

namespace ternd::jinja {

class Value;
struct Arguments;

// What a value refers to, shared as in Python. Made by `make_object` alone.
class Object : public std::enable_shared_from_this<Object> {
 public:
  Object() = default;
  virtual ~Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static void* operator new(size_t bytes) { return allocate_metered(bytes); }
  static void operator delete(void* memory, size_t bytes) { free_metered(memory, bytes); }

  virtual std::string_view type_name() const = 0;

  // An attribute that is not a method, or an undefined value.
  virtual Value attribute(const Value& name);

  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

  // Drops the references that were added after construction.
  virtual void clear() {}

 private:
  friend class CycleBreaker;
  friend std::shared_ptr<Object> share(Object* object);

  static void destroy(Object* object);

  Object* next_to_destroy_ = nullptr;
  bool watched_ = false;
};

// Takes ownership. However long a chain of objects is, freeing it does not recurse.
std::shared_ptr<Object> share(Object* object);

template <typename T, typename... Args>
std::shared_ptr<T> make_object(Args&&... args) {
  return std::static_pointer_cast<T>(share(new T(std::forward<Args>(args)...)));
}

// Frees reference cycles. Only an object that gains a reference after it is made can close one, so
// such objects are watched while this lives on their thread, and cleared when it is destroyed.
class CycleBreaker {
 public:
  CycleBreaker();
  ~CycleBreaker();
  CycleBreaker(const CycleBreaker&) = delete;
  CycleBreaker& operator=(const CycleBreaker&) = delete;

  static void watch(const std::shared_ptr<Object>& object);

 private:
  MeteredVector<std::weak_ptr<Object>> watched_;
};

}  // namespace ternd::jinja
