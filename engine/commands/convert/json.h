#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace boost::json {
class value;
}

namespace ternd::convert {

// A value in a JSON document, which it keeps alive. Each getter throws an Error that names the
// file and the field if the value is missing or of another kind. A null counts as missing.
class Json {
 public:
  static Json parse(std::string_view text, const std::filesystem::path& source);
  static Json read(const std::filesystem::path& path);
  static Json read_if_exists(const std::filesystem::path& path);

  bool exists() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  Json operator[](std::string_view key) const;  // missing, if this is missing
  Json or_else(const Json& other) const { return exists() ? *this : other; }

  // Both are empty for a missing value.
  std::vector<Json> elements() const;
  std::vector<std::pair<std::string_view, Json>> members() const;

  std::string_view string() const;
  int64_t integer(int64_t min, int64_t max) const;
  double real(double min, double max) const;
  bool boolean_or(bool fallback) const;
  std::string_view string_or(std::string_view fallback) const {
    return exists() ? string() : fallback;
  }

  // Throws "FILE: FIELD PROBLEM".
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const boost::json::value* value, std::string field)
      : document_(std::move(document)), value_(value), field_(std::move(field)) {}

  Json member(std::string_view key, const boost::json::value* value) const;
  void expect(bool condition, std::string_view kind) const;

  std::shared_ptr<const Document> document_;
  const boost::json::value* value_;  // null if missing
  std::string field_;                // such as "model.merges[3]"
};

}  // namespace ternd::convert
