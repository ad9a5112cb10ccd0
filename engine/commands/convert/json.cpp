#include "engine/commands/convert/json.h"

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>

#include "engine/base/error.h"
#include "engine/base/mapped_file.h"
#include "engine/base/quote.h"
#include "engine/base/within_file.h"

namespace ternd::convert {

namespace fs = std::filesystem;
namespace json = boost::json;

struct Json::Document {
  fs::path source;
  json::value root;
};

Json Json::parse(std::string_view text, const fs::path& source) {
  within_file(source, [&] { refuse_lfs_pointer(text); });
  boost::system::error_code error;
  json::value root =
      json::parse(text, error, json::make_shared_resource<json::monotonic_resource>());
  if (error) fail("{}: invalid JSON: {}", source.string(), error.message());
  if (!root.is_object()) fail("{}: the JSON is not an object", source.string());
  const auto document = std::make_shared<const Document>(Document{source, std::move(root)});
  return {document, &document->root, ""};
}

Json Json::read(const fs::path& path) { return parse(MappedFile(path).text(), path); }

Json Json::read_if_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? read(path) : parse("{}", path);
}

bool Json::exists() const { return value_ != nullptr && !value_->is_null(); }
bool Json::is_string() const { return exists() && value_->is_string(); }
bool Json::is_array() const { return exists() && value_->is_array(); }
bool Json::is_object() const { return exists() && value_->is_object(); }

Json Json::operator[](std::string_view key) const {
  if (!exists()) return member(key, nullptr);
  expect(is_object(), "an object");
  return member(key, value_->get_object().if_contains(key));
}

std::vector<Json> Json::elements() const {
  std::vector<Json> result;
  if (!exists()) return result;
  expect(is_array(), "an array");
  result.reserve(value_->get_array().size());
  for (const json::value& element : value_->get_array()) {
    result.push_back({document_, &element, fmt::format("{}[{}]", field_, result.size())});
  }
  return result;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  std::vector<std::pair<std::string_view, Json>> result;
  if (!exists()) return result;
  expect(is_object(), "an object");
  result.reserve(value_->get_object().size());
  for (const auto& entry : value_->get_object()) {
    result.emplace_back(entry.key(), member(entry.key(), &entry.value()));
  }
  return result;
}

std::string_view Json::string() const {
  expect(is_string(), "a string");
  return value_->get_string();
}

int64_t Json::integer(int64_t min, int64_t max) const {
  if (exists() && value_->is_int64()) {
    const int64_t number = value_->get_int64();
    if (number >= min && number <= max) return number;
  }
  refuse(exists() ? fmt::format("must be an integer from {} to {}", min, max) : "is missing");
}

double Json::real(double min, double max) const {
  expect(exists() && value_->is_number(), "a number");
  const auto number = value_->to_number<double>();
  if (number < min || number > max) refuse(fmt::format("must be from {} to {}", min, max));
  return number;
}

bool Json::boolean_or(bool fallback) const {
  if (!exists()) return fallback;
  expect(value_->is_bool(), "true or false");
  return value_->get_bool();
}

void Json::refuse(std::string_view problem) const {
  fail("{}: {} {}", document_->source.string(), excerpt(field_), problem);
}

Json Json::member(std::string_view key, const json::value* value) const {
  return {document_, value, (field_.empty() ? "" : field_ + ".").append(key)};
}

void Json::expect(bool condition, std::string_view kind) const {
  if (!condition) refuse(exists() ? fmt::format("must be {}", kind) : "is missing");
}

}  // namespace ternd::convert
