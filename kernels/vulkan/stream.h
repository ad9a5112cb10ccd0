#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/gpu/launch_timer.h"
#include "kernels/gpu/step_arena.h"
#include "kernels/vulkan/commands.h"
#include "kernels/vulkan/knobs.h"

namespace ternd::vulkan {

// Whether a launch waits for those before it, or needs nothing of them since the last that did.
enum class Order { kAfter, kBeside };

// One back end's memory and queue of work.
//
// Launches are recorded, and start at the next flush or wait. So that decode steps repeat, a
// launch's grid and parameters should follow from the step's numbers of rows and runs alone:
// whatever depends on positions or pages is staged.
class Stream {
 public:
  explicit Stream(std::shared_ptr<Context> context);

  Context& context() const { return *context_; }
  const Card& card() const { return context_->card(); }

  // These throw std::bad_alloc. Only the second may be cut into chunks below a card's own limit,
  // and only between its units.
  Buffer allocate(int64_t bytes, Side side = Side::kDevice);
  Buffer allocate_units(int64_t bytes, int64_t unit);

  // As Backend::borrow_memory.
  void borrow_memory(const std::function<void()>& work);

  // Memory for one operation, which the next call gives out again. More than kScratchBytes costs
  // an allocation.
  static constexpr int64_t kScratchBytes = int64_t{64} << 20;
  Address scratch(int64_t bytes);

  // Copies bytes to the device, for as long as the stream lasts.
  Address keep(std::span<const std::byte> bytes);

  // The address of a list that has the address of every stride'th byte of the allocation.
  Address table_of(Buffer buffer, int64_t stride);

  // Copies values to the device, for the launches from now until `finish`. Steps that stage about
  // as much get the same addresses.
  template <typename T>
  Address stage(std::span<const T> values) {
    return stage_bytes(std::as_bytes(values));
  }
  template <typename T>
  Address stage(const std::vector<T>& values) {
    return stage(std::span(values));
  }

  // Shaders write to a copy of these bytes, which `finish` brings back.
  Address receive(std::span<std::byte> bytes);

  // The following launches are this operation's, and follow the choices for its shape.
  void begin_operation(const Operation& operation);
  std::optional<int> tuned(KnobId knob) { return tuned(knob, *settings_); }
  static std::optional<int> tuned(KnobId knob, Tuning::Settings& settings);
  Tuning& tuning() { return tuning_; }
  void set_profile(std::vector<OperationTime>* profile);

  template <gpu::KernelParameters Parameters>
  void launch(const Variant& variant, gpu::Extent groups, const Parameters& parameters,
              Order order = Order::kAfter) {
    static_assert(sizeof(Parameters) <= kMostParameterBytes);
    if (groups.x == 0 || groups.y == 0) return;
    const Pipeline& pipeline = context_->pipeline(variant, sizeof(Parameters));
    program_.add(&pipeline, begin_launch(groups, order), parameters);
    end_launch();
  }

  // Counts the multiply-adds of the launches so far, and submits them once they are many.
  void count_work(int64_t multiply_adds);

  void copy(Buffer from, Buffer to, int64_t bytes);

  // The caller's memory is free for other use when these return.
  void upload(std::span<const std::byte> from, Buffer to);
  void download(Buffer from, std::span<std::byte> to);

  void flush();

  // Waits, delivers, and forgets what was staged.
  void finish();

 private:
  gpu::StepArena::Place add_staging(int64_t bytes, bool has_twin);
  Address stage_bytes(std::span<const std::byte> bytes);
  gpu::Geometry begin_launch(gpu::Extent groups, Order order);
  void end_launch();
  void end_program();
  void wait();

  // Members are destroyed from the last, and `commands_` waits for the device before memory goes.
  std::shared_ptr<Context> context_;
  Memory own_memory_{*context_};
  std::list<Memory> given_memory_;  // the last is in use
  Commands commands_{*context_};

  Piece scratch_;
  Buffer transfer_;            // uploads and downloads pass through it
  int64_t transfer_used_ = 0;  // by copies that may not have run yet
  std::map<const std::byte*, std::pair<Piece, Piece>, std::greater<>> staging_;  // and its twin
  gpu::StepArena staged_;
  gpu::StepArena received_;
  std::vector<std::pair<const std::byte*, std::span<std::byte>>> deliveries_;

  gpu::Program program_;
  int64_t work_ = 0;  // since the last submission
  Tuning tuning_{list_knobs()};
  Tuning::Settings* settings_ = &tuning_.of({});  // of the present operation
  std::vector<gpu::LaunchClock> clocks_;
  std::optional<gpu::LaunchTimer> timer_;
  std::optional<Stamp> last_stamp_;  // of the launch being added
  std::vector<OperationTime>* profile_ = nullptr;
};

// Hands out parts of scratch memory, once their sizes are known.
class ScratchPlan {
 public:
  // Gives the part's offset.
  int64_t add(int64_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up<int64_t>(bytes, 256));
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace ternd::vulkan
