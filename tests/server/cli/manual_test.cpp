#include <fmt/core.h>
#include <gtest/gtest.h>

#include <sstream>

#include "server/api/route_table.h"
#include "server/config/settings.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

// The table rows of a page of the manual that hold `text`.
int rows_with(std::string_view page, std::string_view text) {
  std::istringstream lines(test::read_file(test::fixture_path("../../docs") / page));
  int rows = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('|') && line.find(text) != std::string::npos) ++rows;
  }
  return rows;
}

TEST(Manual, HasARowForEveryKey) {
  for (const Setting& setting : settings()) {
    if (setting.key.empty()) continue;
    const bool is_limit = setting.key.starts_with("limits.");
    const std::string name = fmt::format("`{}`", setting.key);
    EXPECT_GE(rows_with(is_limit ? "operations.md" : "configuration.md", name), 1) << name;
  }
}

TEST(Manual, HasARowForEveryRoute) {
  for (const api::Route& route : api::routes()) {
    const std::string_view method = api::method_name(route.method);
    const bool takes_rest = route.path.size() > 1 && route.path.ends_with('/');
    const std::string_view path = route.path.empty() ? "/" : route.path;
    const auto rows = [&](std::string_view prefix) {
      const std::string text = takes_rest ? fmt::format("{}{}", prefix, path)
                                          : fmt::format("`{} {}{}`", method, prefix, path);
      return rows_with("api.md", text) + rows_with("responses.md", text) +
             rows_with("ollama.md", text);
    };
    EXPECT_GE(rows("") + rows("/v1"), 1) << path;
  }
}

}  // namespace
}  // namespace ternd
