#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/json_cursor.h"

namespace ternd::convert {

// A place in a model's JSON file, which it keeps alive. Its Errors name the file and the field.
class Json : public JsonCursor<Json> {
 public:
  static Json parse(std::string_view text, const std::filesystem::path& source);
  static Json read(const std::filesystem::path& path);
  static Json read_if_exists(const std::filesystem::path& path);
  static std::vector<Json> read_array(const std::filesystem::path& path);

  // Both are empty for a missing value.
  std::vector<Json> elements() const;
  std::vector<std::pair<std::string_view, Json>> members() const;

  int64_t integer(int64_t min, int64_t max) const;
  double real(double min, double max) const;

  // Throws "FILE: FIELD PROBLEM".
  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void refuse_missing() const { refuse("is missing"); }

 private:
  struct Document;

  static Json parse_any(std::string_view text, const std::filesystem::path& source);
  explicit Json(const std::shared_ptr<const Document>& document);

  std::shared_ptr<const Document> document_;
};

}  // namespace ternd::convert
