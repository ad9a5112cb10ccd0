#include <utility>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/config/config.h"
#include "server/config/setting_rows.h"

namespace ternd {
namespace {

constexpr int64_t kSmallestDiskTier = 1 << 20;
constexpr double kLongestDiskAge = 3650 * kMaxSeconds;

void set_disk_size(Config& config, Text text) {
  config.disk.bytes = parse_size(text);
  if (config.disk.bytes == 0 || config.disk.bytes >= kSmallestDiskTier) return;
  fail("expected 0, or a size of at least {}, not '{}'", format_size(kSmallestDiskTier),
       printable(text));
}

void set_disk_age(Config& config, Text text) try {
  constexpr std::pair<char, double> kUnits[] = {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}};
  std::string_view count = text;
  double seconds = 1;
  for (const auto& [letter, unit] : kUnits) {
    if (!text.ends_with(letter)) continue;
    count.remove_suffix(1);
    seconds = unit;
  }
  config.disk.max_age_seconds =
      seconds * parse_real(trim(count), 1 / seconds, kLongestDiskAge / seconds);
} catch (const Error&) {
  fail("expected a time from 1s to 3650d, such as 3600, 90m, 12h or 7d, not '{}'", printable(text));
}

constexpr Setting kDiskSettings[] = {
    {Section::kServer, "cache.disk", "--cache-disk", "SIZE",
     "Keep conversations' caches on disk too, up to this size (default: 0, none)", set_disk_size},
    {Section::kServer, "cache.disk_max_age", "", "TIME", "", set_disk_age},
};

}  // namespace

std::span<const Setting> disk_settings() { return kDiskSettings; }

}  // namespace ternd
