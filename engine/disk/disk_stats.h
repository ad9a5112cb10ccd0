#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace ternd {

struct DiskCounters {
  int64_t written_pages = 0;
  int64_t read_pages = 0;
  int64_t damaged_pages = 0;
  int64_t evicted_pages = 0;
  int64_t expired_pages = 0;
  int64_t outages = 0;
};

struct DiskStats {
  bool is_on = false;
  int64_t limit_bytes = 0;  // the size that was set, or less if the disk has no room for that
  double read_bytes_per_second = 0;
  std::map<std::string, int64_t> tenant_bytes;
  DiskCounters counters;
};

}  // namespace ternd
