#include "kernels/vulkan/commands.h"

#include <algorithm>
#include <cmath>

namespace ternd::vulkan {
namespace {

// These bound the driver's memory, and the search for a recording.
constexpr size_t kMostRecordedLaunches = 32768;
constexpr size_t kMostRecordings = 256;

// Spare buffers keep their memory.
constexpr size_t kMostSpareBuffers = 16;

struct Access {
  VkPipelineStageFlags stages;
  VkAccessFlags reads;
  VkAccessFlags writes;
};
constexpr Access kByShaders{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT,
                            VK_ACCESS_SHADER_WRITE_BIT};
constexpr Access kByCopies{VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT,
                           VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Access kByDevice{kByShaders.stages | kByCopies.stages, kByShaders.reads | kByCopies.reads,
                           kByShaders.writes | kByCopies.writes};
constexpr Access kByAll{kByDevice.stages | VK_PIPELINE_STAGE_HOST_BIT,
                        kByDevice.reads | VK_ACCESS_HOST_READ_BIT, kByDevice.writes};

void add_barrier(const Api& api, VkCommandBuffer buffer, const Access& before,
                 const Access& after) {
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, before.writes,
                                after.reads | after.writes};
  api.CmdPipelineBarrier(buffer, before.stages, after.stages, 0, 1, &barrier, 0, nullptr, 0,
                         nullptr);
}

}  // namespace

Commands::Commands(Context& context) : context_(context), api_(context.api()) {
  const VkCommandPoolCreateInfo pool{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                     VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     context.card().queue_family};
  require(api_.CreateCommandPool(context.device(), &pool, nullptr, &pool_), "opening the GPU");
  const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                       VK_SEMAPHORE_TYPE_TIMELINE, 0};
  const VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0};
  const VkResult result = api_.CreateSemaphore(context.device(), &semaphore, nullptr, &progress_);
  if (result != VK_SUCCESS) api_.DestroyCommandPool(context.device(), pool_, nullptr);
  require(result, "opening the GPU");
}

// A device that has failed fails the wait too, and there is nobody left to tell.
Commands::~Commands() {
  wait_for_device();
  api_.DestroyCommandPool(context_.device(), pool_, nullptr);
  api_.DestroyQueryPool(context_.device(), clocks_, nullptr);
  api_.DestroySemaphore(context_.device(), progress_, nullptr);
}

void Commands::copy(const Piece& from, const Piece& to, int64_t bytes) {
  if (open_copies_ == nullptr) {
    open_copies_ = begin_buffer(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  } else {
    add_barrier(api_, open_copies_, kByCopies, kByCopies);
  }
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset),
                            static_cast<VkDeviceSize>(to.offset), static_cast<VkDeviceSize>(bytes)};
  api_.CmdCopyBuffer(open_copies_, from.buffer, to.buffer, 1, &region);
}

void Commands::run(const gpu::Program& program) {
  end_copies();
  const auto same = std::ranges::find(recordings_, program, &Recording::program);
  if (same != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, same);
  } else {
    recordings_.push_front({program, record(program)});
    recorded_launches_ += program.launches().size();
  }
  waiting_.push_back(recordings_.front().buffer);
}

void Commands::submit() {
  end_copies();
  if (waiting_.empty()) return;
  const uint64_t next = submitted_ + 1;
  const VkTimelineSemaphoreSubmitInfo values{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &next};
  context_.submit({.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                   .pNext = &values,
                   .commandBufferCount = static_cast<uint32_t>(waiting_.size()),
                   .pCommandBuffers = waiting_.data(),
                   .signalSemaphoreCount = 1,
                   .pSignalSemaphores = &progress_});
  submitted_ = next;
  waiting_.clear();
}

// Only now is no command buffer in use.
void Commands::wait() {
  submit();
  require(wait_for_device(), "running a step");
  awaited_ = submitted_;
  spare_buffers_.insert(spare_buffers_.end(), used_copies_.begin(), used_copies_.end());
  used_copies_.clear();
  for (; recorded_launches_ > kMostRecordedLaunches || recordings_.size() > kMostRecordings;
       recordings_.pop_back()) {
    recorded_launches_ -= recordings_.back().program.launches().size();
    api_.FreeCommandBuffers(context_.device(), pool_, 1, &recordings_.back().buffer);
  }
  for (; spare_buffers_.size() > kMostSpareBuffers; spare_buffers_.pop_back()) {
    api_.FreeCommandBuffers(context_.device(), pool_, 1, &spare_buffers_.back());
  }
}

void Commands::make_clocks(size_t count) {
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = static_cast<uint32_t>(2 * count)};
  require(api_.CreateQueryPool(context_.device(), &info, nullptr, &clocks_), "making clocks");
  api_.ResetQueryPool(context_.device(), clocks_, 0, info.queryCount);
}

void Commands::read_clocks(std::span<gpu::LaunchClock> clocks) {
  if (clocks.empty()) return;
  using Ticks = gpu::LaunchClock::Ticks;
  const auto count = static_cast<uint32_t>(2 * clocks.size());
  require(api_.GetQueryPoolResults(context_.device(), clocks_, 0, count, clocks.size_bytes(),
                                   clocks.data(), sizeof(Ticks),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "reading clocks");
  api_.ResetQueryPool(context_.device(), clocks_, 0, count);
  // A clock may have few bits, and wrap within a step.
  const Card& card = context_.card();
  const Ticks origin = clocks.front().start;
  const Ticks mask = ~Ticks{0} >> (64 - card.tick_bits);
  for (gpu::LaunchClock& clock : clocks) {
    for (Ticks* ticks : {&clock.start, &clock.end}) {
      *ticks = std::llround(static_cast<double>((*ticks - origin) & mask) * card.tick_nanoseconds);
    }
  }
}

VkCommandBuffer Commands::begin_buffer(VkCommandBufferUsageFlags usage) {
  VkCommandBuffer buffer = nullptr;
  if (spare_buffers_.empty()) {
    const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                           pool_, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    require(api_.AllocateCommandBuffers(context_.device(), &info, &buffer), "recording a step");
  } else {
    buffer = spare_buffers_.back();
    spare_buffers_.pop_back();
  }
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = usage};
  require(api_.BeginCommandBuffer(buffer, &info), "recording a step");
  return buffer;
}

// Each buffer ends in a barrier, so the next needs none at its start.
void Commands::end_buffer(VkCommandBuffer buffer) {
  add_barrier(api_, buffer, kByDevice, kByAll);
  require(api_.EndCommandBuffer(buffer), "recording a step");
}

void Commands::end_copies() {
  if (open_copies_ == nullptr) return;
  end_buffer(open_copies_);
  waiting_.push_back(open_copies_);
  used_copies_.push_back(open_copies_);
  open_copies_ = nullptr;
}

// One step may run a program twice.
VkCommandBuffer Commands::record(const gpu::Program& program) {
  VkCommandBuffer buffer = begin_buffer(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
  for (const gpu::Program::Launch& launch : program.launches()) {
    const gpu::Geometry& geometry = launch.geometry;
    if (!geometry.starts_early) add_barrier(api_, buffer, kByShaders, kByShaders);
    if (launch.kernel == nullptr) {
      const uint32_t query = static_cast<const Stamp*>(program.parameters(launch))->query;
      api_.CmdWriteTimestamp(
          buffer,
          query % 2 == 0 ? VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT : VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
          clocks_, query);
      continue;
    }
    const auto& pipeline = *static_cast<const Pipeline*>(launch.kernel);
    api_.CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    api_.CmdPushConstants(buffer, context_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          pipeline.parameter_bytes, program.parameters(launch));
    api_.CmdDispatch(buffer, geometry.blocks.x, geometry.blocks.y, 1);
  }
  end_buffer(buffer);
  return buffer;
}

VkResult Commands::wait_for_device() const {
  if (awaited_ == submitted_) return VK_SUCCESS;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &progress_,
                                 .pValues = &submitted_};
  return api_.WaitSemaphores(context_.device(), &info, UINT64_MAX);
}

}  // namespace ternd::vulkan
