#include "kernels/vulkan/stream.h"

#include <cstring>
#include <string>

#include "kernels/device_error.h"

namespace ternd::vulkan {
namespace {

constexpr int64_t kStagingBytes = int64_t{2} << 20;
constexpr int64_t kTransferBytes = int64_t{8} << 20;
constexpr int64_t kLargestPlain = int64_t{1} << 30;  // which every card can allocate
constexpr int kMostGroups = 65535;                   // along each side of a grid

Address as_address(const std::byte* device) { return reinterpret_cast<uintptr_t>(device); }

}  // namespace

Stream::Stream(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      scratch_(own_memory_.allocate_whole(kScratchBytes, Side::kDevice)),
      transfer_(own_memory_.allocate(kTransferBytes, Side::kHost, 1, kTransferBytes)),
      staged_(kStagingBytes, [this](int64_t bytes) { return add_staging(bytes, true); }),
      received_(kStagingBytes, [this](int64_t bytes) { return add_staging(bytes, false); }) {
  given_memory_.emplace_back(*context_);
}

Buffer Stream::allocate(int64_t bytes, Side side) {
  return given_memory_.back().allocate(bytes, side, 1, kLargestPlain);
}

Buffer Stream::allocate_units(int64_t bytes, int64_t unit) {
  return given_memory_.back().allocate(bytes, Side::kDevice, unit, card().chunk_bytes);
}

void Stream::borrow_memory(const std::function<void()>& work) {
  given_memory_.emplace_back(*context_);
  work();
  finish();
  given_memory_.pop_back();
}

// Recorded launches may still use the old scratch memory, so it is kept.
Address Stream::scratch(int64_t bytes) {
  if (bytes > scratch_.bytes)
    scratch_ = own_memory_.allocate_whole(round_up(bytes, kScratchBytes), Side::kDevice);
  return scratch_.address;
}

Address Stream::keep(std::span<const std::byte> bytes) {
  const Buffer buffer = own_memory_.allocate(std::ssize(bytes), Side::kDevice, 1, kLargestPlain);
  upload(bytes, buffer);
  return address(buffer);
}

Address Stream::table_of(Buffer buffer, int64_t stride) {
  Allocation& allocation = allocation_of(buffer);
  if (const auto known = allocation.tables.find(stride); known != allocation.tables.end())
    return known->second;
  TERND_CHECK(allocation.chunks.size() == 1 || allocation.chunk_bytes % stride == 0);
  std::vector<Address> addresses;
  for (int64_t offset = 0; offset < allocation.bytes; offset += stride) {
    addresses.push_back(address(Buffer{buffer.allocation, offset}));
  }
  return allocation.tables[stride] = keep(std::as_bytes(std::span(addresses)));
}

Address Stream::receive(std::span<std::byte> bytes) {
  const gpu::StepArena::Place place = received_.take(bytes.size());
  std::ranges::copy(bytes, place.host);
  deliveries_.emplace_back(place.host, bytes);
  return as_address(place.device);
}

void Stream::begin_operation(const Operation& operation) {
  settings_ = &tuning_.of(operation.shape);
  if (profile_ != nullptr) timer_->begin_operation(operation);
}

std::optional<int> Stream::tuned(KnobId knob, Tuning::Settings& settings) {
  Tuning::Setting& setting = settings[static_cast<int>(knob)];
  setting.was_read = true;
  return setting.value;
}

void Stream::set_profile(std::vector<OperationTime>* profile) {
  if (profile != nullptr && !timer_) {
    clocks_.resize(gpu::LaunchTimer::kMostLaunches);
    commands_.make_clocks(clocks_.size());
    timer_.emplace(clocks_.data());
  }
  profile_ = profile;
}

void Stream::count_work(int64_t multiply_adds) {
  work_ += multiply_adds;
  if (work_ >= card().submission_work) flush();
}

void Stream::copy(Buffer from, Buffer to, int64_t bytes) {
  if (bytes > 0) end_program();
  for (int64_t done = 0; done < bytes;) {
    const Piece source = piece_of(from.at(done));
    const Piece target = piece_of(to.at(done));
    const int64_t part = std::min({bytes - done, source.bytes, target.bytes});
    TERND_CHECK(part > 0);
    commands_.copy(source, target, part);
    done += part;
  }
}

void Stream::upload(std::span<const std::byte> from, Buffer to) {
  for (int64_t done = 0; done < std::ssize(from);) {
    if (transfer_used_ == kTransferBytes) wait();
    const int64_t bytes = std::min(std::ssize(from) - done, kTransferBytes - transfer_used_);
    const Buffer passing = transfer_.at(transfer_used_);
    std::memcpy(piece_of(passing).host, &from[done], bytes);
    copy(passing, to.at(done), bytes);
    transfer_used_ += round_up<int64_t>(bytes, 256);
    done += bytes;
  }
}

// Earlier uploads have left the transfer memory by the time that the queue comes to these copies.
void Stream::download(Buffer from, std::span<std::byte> to) {
  if (to.empty()) wait();
  for (int64_t done = 0; done < std::ssize(to); done += kTransferBytes) {
    const int64_t bytes = std::min(std::ssize(to) - done, kTransferBytes);
    copy(from.at(done), transfer_, bytes);
    wait();
    std::memcpy(&to[done], piece_of(transfer_).host, bytes);
  }
}

void Stream::flush() {
  end_program();
  commands_.submit();
  work_ = 0;
}

void Stream::finish() {
  wait();
  for (const auto& [from, to] : deliveries_) std::copy_n(from, to.size(), to.begin());
  deliveries_.clear();
  if (profile_ != nullptr) {
    const std::span used = std::span(clocks_).first(timer_->clocks().size());
    commands_.read_clocks(used);
    timer_->report(used, *profile_);
  }
  staged_.reset();
  received_.reset();
}

gpu::StepArena::Place Stream::add_staging(int64_t bytes, bool has_twin) {
  const Piece host = own_memory_.allocate_whole(bytes, Side::kHost);
  const Piece twin = has_twin ? own_memory_.allocate_whole(bytes, Side::kDevice) : host;
  staging_[host.host] = {host, twin};
  return {host.host, reinterpret_cast<std::byte*>(static_cast<uintptr_t>(twin.address))};
}

Address Stream::stage_bytes(std::span<const std::byte> bytes) {
  const gpu::StepArena::Place place = staged_.take(bytes.size());
  std::ranges::copy(bytes, place.host);
  return as_address(place.device);
}

// A timed launch leaves its barrier to the stamp before it.
gpu::Geometry Stream::begin_launch(gpu::Extent groups, Order order) {
  if (std::max(groups.x, groups.y) > kMostGroups) {
    throw DeviceError("an operation needs a grid of " + std::to_string(groups.x) + " by " +
                      std::to_string(groups.y) + " groups, which is too large for Vulkan");
  }
  const bool starts_early = order == Order::kBeside || program_.launches().empty();
  const gpu::LaunchClock* clock = profile_ != nullptr ? timer_->next_clock() : nullptr;
  if (clock == nullptr) return {.blocks = groups, .starts_early = starts_early};
  const auto query = static_cast<uint32_t>(2 * (clock - clocks_.data()));
  program_.add(nullptr, {.starts_early = starts_early}, Stamp{query});
  last_stamp_ = Stamp{query + 1};
  return {.blocks = groups, .starts_early = true};
}

void Stream::end_launch() {
  if (last_stamp_) program_.add(nullptr, {.starts_early = true}, *last_stamp_);
  last_stamp_.reset();
}

void Stream::end_program() {
  if (program_.launches().empty()) return;
  staged_.send_new([this](const gpu::StepArena::Place& place, int64_t bytes) {
    const auto& [host, twin] = staging_.lower_bound(place.host)->second;
    commands_.copy(host.after(place.host - host.host), twin.after(place.host - host.host), bytes);
  });
  commands_.run(program_);
  program_.clear();
}

void Stream::wait() {
  flush();
  commands_.wait();
  transfer_used_ = 0;
}

}  // namespace ternd::vulkan
