#pragma once

#include <cstdint>

namespace ternd {

struct DiskLimits {
  int64_t bytes = 0;  // 0 means that there is no disk tier
  double max_age_seconds = 7 * 86400;
};

}  // namespace ternd
