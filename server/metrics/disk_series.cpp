#include "server/metrics/disk_series.h"

namespace ternd::metrics {

void add_disk_series(const Scope& in, const DiskStats& disk) {
  in.gauge("cache_disk_on", "Whether the disk tier is working.").Set(disk.is_on ? 1 : 0);
  in.gauge("cache_disk_limit_bytes", "Its size, or less if its disk has no room for that.")
      .Set(static_cast<double>(disk.limit_bytes));
  in.gauge("cache_disk_read_bytes_per_second", "The rate at which it is expected to read.")
      .Set(disk.read_bytes_per_second);
  for (const auto& [tenant, bytes] : disk.tenant_bytes) {
    in.with("tenant", tenant)
        .gauge("cache_disk_held_bytes", "What a tenant holds in the disk tier.")
        .Set(static_cast<double>(bytes));
  }
  const auto count = [&](const char* name, const char* help, int64_t value) {
    in.counter(name, help).Increment(static_cast<double>(value));
  };
  const DiskCounters& counters = disk.counters;
  count("cache_disk_saved_pages_total", "Pages written to disk.", counters.written_pages);
  count("cache_disk_loaded_pages_total", "Pages read back from disk.", counters.read_pages);
  count("cache_disk_evicted_pages_total", "Pages removed to make room.", counters.evicted_pages);
  count("cache_disk_expired_pages_total", "Pages removed for their age.", counters.expired_pages);
  count("cache_disk_damaged_pages_total", "Pages that did not read back as they were written.",
        counters.damaged_pages);
  count("cache_disk_outages_total", "Times that the disk tier went off.", counters.outages);
}

}  // namespace ternd::metrics
