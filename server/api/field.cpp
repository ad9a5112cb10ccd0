#include "server/api/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/base/api_error.h"
#include "server/base/json_surrogates.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

json::value parse(std::string_view text, int max_depth, bool allow_invalid_utf8,
                  boost::system::error_code& error) {
  json::parse_options options;
  options.max_depth = max_depth;
  options.allow_invalid_utf8 = allow_invalid_utf8;
  return parse_json(text, error, options);
}

// The strict parser does not say where it stopped.
void reject_member_with_invalid_utf8(std::string_view body, int max_depth) {
  boost::system::error_code error;
  const json::value root = parse(body, max_depth, true, error);
  if (error || !root.is_object()) return;
  for (const auto& member : root.get_object()) {
    if (!is_valid_utf8(json_text(member.value()))) {
      Field(root)[member.key()].reject("is not valid UTF-8");
    }
  }
}

}  // namespace

json::value parse_body(std::string_view body, int max_depth) {
  boost::system::error_code error;
  json::value root = parse(body, max_depth, false, error);
  if (error == json::error::too_deep) {
    throw ApiError(
        400, "invalid_json",
        fmt::format("The body is nested more than {} levels deep (limits.json_depth).", max_depth));
  }
  if (error) {
    // A conversation would bring the same fault back with every later turn.
    std::optional<json::value> mended = try_parse_json(replace_lone_surrogates(body), max_depth);
    const json::object* members = mended ? mended->if_object() : nullptr;
    if (members && (members->contains("messages") || members->contains("input")))
      return std::move(*mended);
    reject_member_with_invalid_utf8(body, max_depth);
    throw ApiError(400, "invalid_json", fmt::format("The body is not JSON: {}.", error.message()));
  }
  if (!root.is_object()) throw ApiError(400, "invalid_json", "The body must be a JSON object.");
  return root;
}

std::optional<double> whole_number(const json::value& value) {
  const std::optional<double> number = nearest_double(value);
  return number && *number == std::floor(*number) ? number : std::nullopt;
}

Field::Field(const json::value* value, std::string path, int json_depth)
    : value_(value != nullptr && value->is_null() ? nullptr : value),
      path_(std::move(path)),
      json_depth_(json_depth) {}

Field Field::operator[](std::string_view key) const {
  return {*this ? object().if_contains(key) : nullptr,
          path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key), json_depth_};
}

size_t Field::size() const {
  if (!*this) return 0;
  if (!is_array()) reject("must be an array");
  return value_->get_array().size();
}

Field Field::item(size_t index) const {
  return {index < size() ? &value_->get_array()[index] : nullptr,
          fmt::format("{}[{}]", path_, index), json_depth_};
}

const json::value& Field::value() const {
  if (!*this) {
    throw ApiError(400, "missing_required_parameter", fmt::format("'{}' is required.", path_),
                   path_);
  }
  return *value_;
}

const json::object& Field::object() const {
  if (!value().is_object()) reject("must be an object");
  return value_->get_object();
}

std::string_view Field::string() const {
  if (!value().is_string() || !is_string()) reject("must be a string");
  return value_->get_string();
}

std::string_view Field::string_or(std::string_view fallback) const {
  return *this ? string() : fallback;
}

bool Field::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_bool()) reject("must be true or false");
  return value_->get_bool();
}

float Field::number_or(float fallback, RealRange range) const {
  if (!*this) return fallback;
  const double number = nearest_double(*value_).value_or(std::nan(""));
  if (!range.contains(number)) {
    reject(fmt::format("must be a number from {} to {}", range.min, range.max));
  }
  return static_cast<float>(number);
}

int Field::integer(int min, int max) const {
  const std::optional<double> number = whole_number(value());
  if (!number || *number < min || *number > max) {
    reject(fmt::format("must be an integer from {} to {}", min, max));
  }
  return static_cast<int>(*number);
}

int Field::integer_or(int fallback, int min, int max) const {
  return *this ? integer(min, max) : fallback;
}

int Field::limit_or(int fallback, int min) const {
  if (!*this) return fallback;
  const std::optional<double> number = whole_number(*value_);
  if (!number || *number < min) reject(fmt::format("must be an integer of at least {}", min));
  return static_cast<int>(std::min<double>(*number, std::numeric_limits<int>::max()));
}

std::vector<Token> Field::tokens(int vocabulary) const {
  if (!value().is_array()) reject("must be an array of token ids");
  std::vector<Token> ids;
  ids.reserve(size());
  for (const json::value& element : value_->get_array()) {
    const std::optional<double> id = whole_number(element);
    if (!id || *id < 0 || *id >= vocabulary) {
      reject(fmt::format("must hold token ids from 0 to {}, but item {} is not one", vocabulary - 1,
                         ids.size()));
    }
    ids.push_back(static_cast<Token>(*id));
  }
  return ids;
}

void Field::reject(std::string_view problem) const {
  throw ApiError(400, "invalid_value", fmt::format("'{}' {}.", path_, problem), path_);
}

void Field::reject_unsupported(std::string_view reason) const {
  throw ApiError(400, "unsupported_parameter",
                 fmt::format("'{}' is not supported: {}.", path_, reason), path_);
}

}  // namespace ternd::api
