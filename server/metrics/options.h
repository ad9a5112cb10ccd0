#pragma once

#include <cstdint>
#include <string>

namespace ternd {

// Other servers whose metric names are exported too.
struct MetricAliases {
  bool vllm = false;  // most of vLLM's are exported regardless
  bool llamacpp = false;
};

struct MetricsOptions {
  std::string device;
  std::string key_type;
  std::string value_type;
  int64_t page_bytes = 0;
};

}  // namespace ternd
