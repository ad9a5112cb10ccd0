#include "server/api/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "server/base/api_error.h"

namespace ternd::api {

std::optional<double> whole_number(const boost::json::value& value) {
  const std::optional<double> number = nearest_double(value);
  return number && *number == std::floor(*number) ? number : std::nullopt;
}

float Field::number_or(float fallback, RealRange range) const {
  if (!*this) return fallback;
  const double number = nearest_double(value()).value_or(std::nan(""));
  if (!range.contains(number)) {
    refuse(fmt::format("must be a number from {} to {}", range.min, range.max));
  }
  return static_cast<float>(number);
}

int Field::integer(int min, int max) const {
  const std::optional<double> number = whole_number(value());
  if (!number || *number < min || *number > max) {
    refuse(fmt::format("must be an integer from {} to {}", min, max));
  }
  return static_cast<int>(*number);
}

int Field::integer_or(int fallback, int min, int max) const {
  return *this ? integer(min, max) : fallback;
}

int Field::limit_or(int fallback, int min) const {
  if (!*this) return fallback;
  const std::optional<double> number = whole_number(value());
  if (!number || *number < min) refuse(fmt::format("must be an integer of at least {}", min));
  return static_cast<int>(std::min<double>(*number, std::numeric_limits<int>::max()));
}

std::vector<Token> Field::tokens(int vocabulary) const {
  if (!value().is_array()) refuse("must be an array of token ids");
  std::vector<Token> ids;
  ids.reserve(size());
  for (const boost::json::value& element : value().get_array()) {
    const std::optional<double> id = whole_number(element);
    if (!id || *id < 0 || *id >= vocabulary) {
      refuse(fmt::format("must hold token ids from 0 to {}, but item {} is not one", vocabulary - 1,
                         ids.size()));
    }
    ids.push_back(static_cast<Token>(*id));
  }
  return ids;
}

void Field::refuse(std::string_view problem) const {
  throw ApiError(400, "invalid_value", fmt::format("'{}' {}.", path(), problem), path());
}

void Field::refuse_missing() const {
  throw ApiError(400, "missing_required_parameter", fmt::format("'{}' is required.", path()),
                 path());
}

void Field::refuse_unsupported(std::string_view reason) const {
  throw ApiError(400, "unsupported_parameter",
                 fmt::format("'{}' is not supported: {}.", path(), reason), path());
}

}  // namespace ternd::api
