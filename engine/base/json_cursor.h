#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace ternd {

// A place in a JSON document, with the path to it for error messages. A null counts as missing.
// A reader refuses a value that is missing or of another type, unless it has a `fallback` for a
// missing one. `Cursor` derives from this class, and throws its own kind of Error from two methods:
// `refuse(problem)`, where `problem` is such as "must be a string", and `refuse_missing()`.
template <typename Cursor>
class JsonCursor {
 public:
  bool exists() const { return value_ != nullptr && !value_->is_null(); }
  bool is_string() const { return exists() && value_->is_string() && !wide_number(*value_); }
  bool is_array() const { return exists() && value_->is_array(); }
  bool is_object() const { return exists() && value_->is_object(); }

  const std::string& path() const { return path_; }  // such as messages[0].role

  // Every member of a missing value is missing.
  Cursor operator[](std::string_view key) const {
    return child(exists() ? object().if_contains(key) : nullptr, path_.empty() ? "" : ".", key);
  }

  Cursor or_else(const Cursor& other) const { return exists() ? self() : other; }

  // These treat a missing value as an empty array.
  size_t size() const { return exists() ? checked(is_array(), "an array").get_array().size() : 0; }
  Cursor item(size_t index) const {
    return child(index < size() ? &value_->get_array()[index] : nullptr, "[",
                 std::to_string(index) + "]");
  }
  auto begin() const { return Iterator{this, 0}; }
  auto end() const { return Iterator{this, size()}; }

  const boost::json::value& value() const {
    if (!exists()) self().refuse_missing();
    return *value_;
  }
  const boost::json::object& object() const {
    return checked(is_object(), "an object").get_object();
  }
  std::string_view string() const { return checked(is_string(), "a string").get_string(); }
  std::string_view string_or(std::string_view fallback) const {
    return exists() ? string() : fallback;
  }
  bool boolean_or(bool fallback) const {
    return exists() ? checked(value_->is_bool(), "true or false").get_bool() : fallback;
  }

 protected:
  // The document must outlive the cursor. A null pointer gives a missing value.
  explicit JsonCursor(const boost::json::value* root) : value_(root) {}

 private:
  struct Iterator {
    const JsonCursor* array;
    size_t index;

    Cursor operator*() const { return array->item(index); }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  const Cursor& self() const { return static_cast<const Cursor&>(*this); }

  Cursor child(const boost::json::value* value, const char* mark, std::string_view step) const {
    Cursor result = self();
    result.value_ = value;
    result.path_.append(mark).append(step);
    return result;
  }

  const boost::json::value& checked(bool has_type, const char* type) const {
    if (exists() && !has_type) self().refuse(std::string("must be ") + type);
    return value();
  }

  const boost::json::value* value_;
  std::string path_;
};

}  // namespace ternd
