#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "kernels/types.h"
#include "server/base/request_limits.h"
#include "server/base/sampling_ranges.h"

namespace ternd::api {

// Throws an ApiError unless `body` is a JSON object.
boost::json::value parse_body(std::string_view body, int max_depth = RequestLimits().json_depth);

// A place in a request's JSON, which must outlive it. A field that is absent or null is unset.
// Each reader throws an ApiError that names the field if its value is unset, of another type or out
// of range; those that take a `fallback` give it for an unset field.
class Field {
 public:
  explicit Field(const boost::json::value& root, int json_depth = RequestLimits().json_depth)
      : Field(&root, "", json_depth) {}

  // The limit that the body was parsed with. It also holds for JSON in its strings and its reply.
  int json_depth() const { return json_depth_; }

  // The members of an unset field are unset.
  Field operator[](std::string_view key) const;

  // Of an array; 0 if unset.
  size_t size() const;
  Field item(size_t index) const;

  const std::string& path() const { return path_; }

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const {
    return value_ != nullptr && value_->is_string() && !wide_number(*value_);
  }
  bool is_array() const { return value_ != nullptr && value_->is_array(); }

  const boost::json::value& value() const;
  const boost::json::object& object() const;
  std::string_view string() const;
  std::string_view string_or(std::string_view fallback) const;
  bool boolean_or(bool fallback) const;
  float number_or(float fallback, RealRange range) const;
  int integer(int min, int max) const;
  int integer_or(int fallback, int min, int max) const;
  // For an upper bound, where any large value means the same: saturates at the largest int.
  int limit_or(int fallback, int min) const;
  std::vector<Token> tokens(int vocabulary) const;

  // `problem` completes a sentence that starts with the field's name.
  [[noreturn]] void reject(std::string_view problem) const;

  // For a valid request that this server cannot honour.
  [[noreturn]] void reject_unsupported(std::string_view reason) const;

 private:
  Field(const boost::json::value* value, std::string path, int json_depth);

  const boost::json::value* value_;
  std::string path_;  // such as messages[0].role
  int json_depth_;
};

// Nothing unless `value` is a number with no fraction.
std::optional<double> whole_number(const boost::json::value& value);

}  // namespace ternd::api
