#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/base/json_cursor.h"
#include "kernels/types.h"
#include "server/base/request_limits.h"
#include "server/base/sampling_ranges.h"

namespace ternd::api {

// A place in a request's JSON, which must outlive it. It throws ApiErrors that name the field.
class Field : public JsonCursor<Field> {
 public:
  Field() : JsonCursor(nullptr) {}  // a missing field
  explicit Field(const boost::json::value& root, int json_depth = RequestLimits().json_depth)
      : JsonCursor(&root), json_depth_(json_depth) {}

  explicit operator bool() const { return exists(); }

  // The limit that the body was parsed with. It also holds for JSON in its strings and its reply.
  int json_depth() const { return json_depth_; }

  float number_or(float fallback, RealRange range) const;
  int integer(int min, int max) const;
  int integer_or(int fallback, int min, int max) const;
  // Reads a limit such as `max_tokens`. A value above the largest int counts as that int.
  int limit_or(int fallback, int min) const;
  std::vector<Token> tokens(int vocabulary) const;

  // `problem` completes a sentence that starts with the field's name.
  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void refuse_missing() const;

  // For a valid request that this server cannot honour.
  [[noreturn]] void refuse_unsupported(std::string_view reason) const;

 private:
  int json_depth_ = 0;
};

// Returns nothing unless `value` is a number with no fraction.
std::optional<double> whole_number(const boost::json::value& value);

}  // namespace ternd::api
