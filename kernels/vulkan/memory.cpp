#include "kernels/vulkan/memory.h"

#include <algorithm>
#include <new>
#include <string>

#include "kernels/device_error.h"

namespace ternd::vulkan {
namespace {

// A card may allow as few as 4,096 allocations, so small ones share a slab.
constexpr int64_t kSlabBytes = int64_t{16} << 20;
constexpr int64_t kLargestShared = int64_t{2} << 20;
constexpr int64_t kPieceAlignment = 256;

// The memory types that will do, the best first. An integrated GPU's own heap may be a small part
// of the RAM that it can reach. A discrete card's never stands in for RAM: no plan counts that.
std::vector<uint32_t> rank_types(const Context& context, uint32_t allowed, Side side) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const Card& card = context.card();
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  context.api().GetPhysicalDeviceMemoryProperties2(card.handle, &memory);
  std::vector<uint32_t> best;
  std::vector<uint32_t> others;
  for (uint32_t index = 0; index < memory.memoryProperties.memoryTypeCount; ++index) {
    const VkMemoryType& type = memory.memoryProperties.memoryTypes[index];
    const VkMemoryPropertyFlags flags = type.propertyFlags;
    if ((allowed >> index & 1) == 0 || (flags & ~(kLocal | kMapped | kCached)) != 0) continue;
    const bool is_own = type.heapIndex == card.heap && (flags & kLocal) != 0;
    if (side == Side::kDevice) {
      if (is_own || card.info.shares_ram) (is_own ? best : others).push_back(index);
    } else if ((flags & kMapped) == kMapped) {
      const bool is_cached = (flags & kCached) != 0;
      if (is_cached || !is_own || card.info.shares_ram)
        (is_cached ? best : others).push_back(index);
    }
  }
  best.insert(best.end(), others.begin(), others.end());
  return best;
}

// Running out of memory is the one error that leaves the device usable.
bool is_out_of_memory(VkResult result) {
  return result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY ||
         result == VK_ERROR_TOO_MANY_OBJECTS || result == VK_ERROR_MEMORY_MAP_FAILED;
}

void require_memory(VkResult result) {
  if (is_out_of_memory(result)) throw std::bad_alloc();
  require(result, "allocating memory");
}

}  // namespace

Piece piece_of(Buffer buffer) {
  const Allocation& allocation = allocation_of(buffer);
  const int64_t chunk =
      std::min(buffer.offset / allocation.chunk_bytes, std::ssize(allocation.chunks) - 1);
  return allocation.chunks[chunk].after(buffer.offset - chunk * allocation.chunk_bytes);
}

Address address(Buffer buffer) {
  return buffer.allocation != nullptr ? piece_of(buffer).address : 0;
}

Address address(const Rows& rows) {
  if (rows.buffer.allocation == nullptr) return 0;
  const Piece piece = piece_of(rows.buffer);
  if (rows.bytes() <= piece.bytes) return piece.address;
  throw DeviceError("Vulkan cannot hold " + std::to_string(rows.count) + " rows of " +
                    std::to_string(rows.width) + " values in one allocation");
}

Memory::~Memory() { keep_blocks(0); }

Buffer Memory::allocate(int64_t bytes, Side side, int64_t unit, int64_t chunk_bytes) {
  unit = std::max<int64_t>(unit, 1);
  Allocation allocation{.bytes = bytes, .chunk_bytes = std::max(chunk_bytes / unit * unit, unit)};
  const size_t kept = blocks_.size();
  const std::array<Piece, 2> slabs = slabs_;
  try {
    for (int64_t done = 0; done < bytes || done == 0; done += allocation.chunk_bytes) {
      allocation.chunks.push_back(
          allocate_whole(std::min(bytes - done, allocation.chunk_bytes), side));
    }
  } catch (const std::bad_alloc&) {
    keep_blocks(kept);
    slabs_ = slabs;
    throw;
  }
  return {&allocations_.emplace_back(std::move(allocation))};
}

// A slab is given out from its end, so that a shader which took chunks to be in a row would fail.
Piece Memory::allocate_whole(int64_t bytes, Side side) {
  if (bytes > kLargestShared) return add_block(bytes, side);
  const int64_t taken = round_up(std::max<int64_t>(bytes, 1), kPieceAlignment);
  Piece& slab = slabs_[static_cast<int>(side)];
  if (slab.bytes < taken) slab = add_block(kSlabBytes, side);
  Piece piece = slab.after(slab.bytes - taken);
  piece.bytes = bytes;
  slab.bytes -= taken;
  return piece;
}

// A driver may move a card's memory out to the RAM in place of refusing more, which is far slower.
Piece Memory::add_block(int64_t bytes, Side side) {
  const bool is_counted = side == Side::kDevice && !context_.card().info.shares_ram;
  if (is_counted && bytes > context_.free_bytes()) throw std::bad_alloc();
  Block& block = blocks_.emplace_back(Block{.piece = {.bytes = bytes}});
  try {
    allocate_block(block, side);
  } catch (...) {
    keep_blocks(blocks_.size() - 1);
    throw;
  }
  block.counted_bytes = is_counted ? bytes : 0;
  context_.count_taken(block.counted_bytes);
  return block.piece;
}

void Memory::allocate_block(Block& block, Side side) {
  const Api& api = context_.api();
  VkDevice device = context_.device();
  Piece& piece = block.piece;
  const VkBufferCreateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(piece.bytes),
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  require_memory(api.CreateBuffer(device, &buffer, nullptr, &piece.buffer));
  VkMemoryRequirements needs{};
  api.GetBufferMemoryRequirements(device, piece.buffer, &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : rank_types(context_, needs.memoryTypeBits, side)) {
    const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                    type};
    result = api.AllocateMemory(device, &info, nullptr, &block.memory);
    if (!is_out_of_memory(result)) break;
  }
  if (result != VK_SUCCESS) block.memory = nullptr;
  require_memory(result);
  require_memory(api.BindBufferMemory(device, piece.buffer, block.memory, 0));
  const VkBufferDeviceAddressInfo whose{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                        piece.buffer};
  piece.address = api.GetBufferDeviceAddress(device, &whose);
  if (side == Side::kDevice) return;
  void* mapped = nullptr;
  require_memory(api.MapMemory(device, block.memory, 0, VK_WHOLE_SIZE, 0, &mapped));
  piece.host = static_cast<std::byte*>(mapped);
}

void Memory::keep_blocks(size_t count) {
  for (; blocks_.size() > count; blocks_.pop_back()) {
    const Block& block = blocks_.back();
    context_.api().DestroyBuffer(context_.device(), block.piece.buffer, nullptr);
    context_.api().FreeMemory(context_.device(), block.memory, nullptr);
    context_.count_taken(-block.counted_bytes);
  }
}

}  // namespace ternd::vulkan
