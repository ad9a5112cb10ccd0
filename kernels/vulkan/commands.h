#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "kernels/gpu/program.h"
#include "kernels/vulkan/memory.h"

namespace ternd::vulkan {

// In a program, a launch with no kernel has this for its parameters, and reads the device's clock.
struct Stamp {
  uint32_t query = 0;  // an even one comes before a launch, and the next after it

  bool operator==(const Stamp&) const = default;
};

// Turns copies and programs into command buffers, and submits those in order, as one. A program
// that has run before replays its command buffer. Copies change from step to step, so they have
// buffers of their own.
class Commands {
 public:
  explicit Commands(Context& context);
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  void copy(const Piece& from, const Piece& to, int64_t bytes);
  void run(const gpu::Program& program);

  void submit();
  void wait();  // for all that was submitted

  // Call this before any program has a Stamp.
  void make_clocks(size_t count);

  // Gives the times of the first stamps, which must have run, and makes them ready to run again.
  void read_clocks(std::span<gpu::LaunchClock> clocks);

 private:
  struct Recording {
    gpu::Program program;
    VkCommandBuffer buffer;
  };

  VkCommandBuffer begin_buffer(VkCommandBufferUsageFlags usage);
  void end_buffer(VkCommandBuffer buffer);
  void end_copies();
  VkCommandBuffer record(const gpu::Program& program);
  VkResult wait_for_device() const;

  Context& context_;
  const Api& api_;
  VkCommandPool pool_ = nullptr;
  VkSemaphore progress_ = nullptr;  // counts the submissions that have ended
  VkQueryPool clocks_ = nullptr;
  uint64_t submitted_ = 0;
  uint64_t awaited_ = 0;

  std::vector<VkCommandBuffer> waiting_;  // to be submitted
  VkCommandBuffer open_copies_ = nullptr;
  std::vector<VkCommandBuffer> used_copies_;
  std::vector<VkCommandBuffer> spare_buffers_;
  std::list<Recording> recordings_;  // the latest first
  size_t recorded_launches_ = 0;
};

}  // namespace ternd::vulkan
