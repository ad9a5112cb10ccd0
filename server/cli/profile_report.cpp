#include "server/cli/profile_report.h"

#include <fmt/format.h>

#include <boost/json/array.hpp>

namespace ternd {
namespace {

// A launch may be shorter than a tick of the device's clock.
double share_of_bandwidth(const bench::ProfileRow& row, double bytes_per_second) {
  return row.seconds > 0 ? row.bytes / row.seconds / bytes_per_second : 0;
}

}  // namespace

std::string profile_table(const bench::Profile& profile, double bytes_per_second) {
  std::string table = fmt::format("{:<40}{:>9}{:>10}{:>9}{:>10}{:>11}{:>12}\n", "operation",
                                  "launches", "ms", "of step", "MB", "bandwidth", "ms between");
  const auto add = [&](const std::string& name, const bench::ProfileRow& row) {
    table += fmt::format("{:<40}{:>9.4g}{:>10.3f}{:>8.1f}%{:>10.2f}{:>10.1f}%{:>12.3f}\n", name,
                         row.launches, 1e3 * row.seconds, 100 * row.seconds / profile.step_seconds,
                         row.bytes / 1e6, 100 * share_of_bandwidth(row, bytes_per_second),
                         1e3 * row.idle_seconds);
  };
  for (const bench::ProfileRow& row : profile.rows) add(to_string(row.shape), row);
  const bench::ProfileRow total = profile.total();
  add("all operations", total);
  return table +
         fmt::format(
             "A step takes {:.3f} ms, of which {:.3f} come before its first launch or after its "
             "last.",
             1e3 * profile.step_seconds,
             1e3 * std::max(profile.step_seconds - total.seconds - total.idle_seconds, 0.0));
}

boost::json::object profile_json(const bench::Profile& profile, double bytes_per_second) {
  boost::json::array operations;
  for (const bench::ProfileRow& row : profile.rows) {
    operations.push_back(
        boost::json::object{{"operation", to_string(row.shape)},
                            {"launches", row.launches},
                            {"seconds", row.seconds},
                            {"seconds_between_launches", row.idle_seconds},
                            {"bytes", row.bytes},
                            {"bandwidth_share", share_of_bandwidth(row, bytes_per_second)}});
  }
  return {{"step_seconds", profile.step_seconds},
          {"gigabytes_per_second", bytes_per_second / 1e9},
          {"operations", std::move(operations)}};
}

}  // namespace ternd
