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

Json::Json(const std::shared_ptr<const Document>& document)
    : JsonCursor(&document->root), document_(document) {}

Json Json::parse_any(std::string_view text, const fs::path& source) {
  within_file(source, [&] { refuse_lfs_pointer(text); });
  boost::system::error_code error;
  json::value root =
      json::parse(text, error, json::make_shared_resource<json::monotonic_resource>());
  if (error) fail("{}: invalid JSON: {}", source.string(), error.message());
  return Json(std::make_shared<const Document>(Document{source, std::move(root)}));
}

Json Json::parse(std::string_view text, const fs::path& source) {
  Json root = parse_any(text, source);
  if (!root.is_object()) fail("{}: the JSON is not an object", source.string());
  return root;
}

std::vector<Json> Json::read_array(const fs::path& path) {
  const Json root = parse_any(MappedFile(path).text(), path);
  if (!root.is_array()) fail("{}: the JSON is not an array", path.string());
  return root.elements();
}

Json Json::read(const fs::path& path) { return parse(MappedFile(path).text(), path); }

Json Json::read_if_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) ? read(path) : parse("{}", path);
}

std::vector<Json> Json::elements() const {
  std::vector<Json> result;
  for (Json element : *this) result.push_back(std::move(element));
  return result;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  std::vector<std::pair<std::string_view, Json>> result;
  if (!exists()) return result;
  for (const auto& entry : object()) result.emplace_back(entry.key(), (*this)[entry.key()]);
  return result;
}

int64_t Json::integer(int64_t min, int64_t max) const {
  const int64_t* number = value().if_int64();
  if (number != nullptr && *number >= min && *number <= max) return *number;
  refuse(fmt::format("must be an integer from {} to {}", min, max));
}

double Json::real(double min, double max) const {
  if (!value().is_number()) refuse("must be a number");
  const auto number = value().to_number<double>();
  if (number < min || number > max) refuse(fmt::format("must be from {} to {}", min, max));
  return number;
}

void Json::refuse(std::string_view problem) const {
  fail("{}: {} {}", document_->source.string(), excerpt(path()), problem);
}

}  // namespace ternd::convert
