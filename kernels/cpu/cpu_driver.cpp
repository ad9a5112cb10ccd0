#include "kernels/cpu/cpu_driver.h"

#include <mutex>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_choice.h"
#include "kernels/cpu/thread_pool.h"

namespace ternd::cpu {
namespace {

std::vector<DeviceInfo> list_cpu() {
  return {{.name = "CPU", .shares_ram = true, .step_tokens = 256}};
}

// The CPU is one device, so the back ends that are open at once share their threads.
std::shared_ptr<ThreadPool> shared_threads(int threads) {
  static std::mutex mutex;
  static std::weak_ptr<ThreadPool> latest;
  const std::lock_guard lock(mutex);
  std::shared_ptr<ThreadPool> pool = latest.lock();
  if (!pool || pool->threads() != threads) latest = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

std::unique_ptr<Backend> open_cpu(int /*index*/, const CpuOptions& options) {
  return make_backend(named_kernels(usable_kernels(), options.kernels),
                      shared_threads(options.threads));
}

}  // namespace

Driver driver() { return {.name = "cpu", .title = "CPU", .list = list_cpu, .open = open_cpu}; }

}  // namespace ternd::cpu
