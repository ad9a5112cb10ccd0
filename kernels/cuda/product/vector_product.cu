#include <algorithm>
#include <bit>

#include "kernels/check.h"
#include "kernels/cuda/product/vector_block.cuh"
#include "kernels/cuda/product/vector_product.h"

namespace ternd::cuda {
namespace {

// This many threads have 80 registers each, which a block of wide codes needs.
constexpr int kVectorThreads = 768;

// About as long as a block needs to prepare its input, and as a launch needs to follow another.
constexpr int kPreparingNanoseconds = 2500;
constexpr int kLaunchingNanoseconds = 2500;

__global__ void __launch_bounds__(kVectorThreads, 1)
    multiply_token(const __grid_constant__ VectorProducts p) {
  int index = 0;
  while (static_cast<int>(blockIdx.x) >= p.tasks[index].first_block + p.tasks[index].blocks)
    ++index;
  VectorBlock(p, p.tasks[index]).run();
}

int panel_count(const ProductTask& task) {
  return task.group() > 0 ? task.output.panels() : task.output.width;
}

int64_t task_bytes(const VectorTask& task) {
  return panel_count(task) * task.panel_bytes * task.panel_sources;
}

// Shared memory for each panel of a round.
int64_t round_panel_bytes(const VectorTask& task) {
  return task.panel_sources * (int64_t{sizeof(Source)} + int64_t{kPanelRows} * task.dot_stride * 4);
}

// Fills in all that does not depend on the grid.
VectorTask describe(const Input& input, const ProductTask& task, const Routing& routing) {
  VectorTask result{task};
  result.panel_bytes = task.codec.panel_bytes(input.width);
  result.panel_sources = task.up != nullptr ? 2 : input.count;
  const int values = input.count * input.padded_width();
  if (task.group() > 0) {
    result.row_blocks = divide_up(input.width, task.group());
    result.dot_stride = round_up(result.row_blocks, 4) | 4;
    result.turns =
        divide_up(result.row_blocks, task.has_terms ? 1 : task.codec.layout.turn_blocks());
    result.scales = values * (task.has_terms ? 4 : 1);
    result.choices = result.scales + values / kOctet;
  } else {
    result.panel_bytes /= kPanelRows;
    result.choices = values * 4;
  }
  result.round = result.choices + routing.used * int{sizeof(ExpertChoice)};
  result.codebook_copy = round_up(result.round + int{sizeof(int2)}, 16);
  result.sources = result.codebook_copy + task.codec.layout.codebook_bytes();
  return result;
}

// Returns the shared memory that the task needs. Loads in flight take room in L1, which is what the
// multiprocessor's shared memory leaves, so rounds stop short of all of it. A block of half the
// threads leaves room for one of a launch that starts early.
int plan_rounds(const Gpu& device, int threads, VectorTask& task) {
  if (task.group() > 0) {
    const int64_t room =
        device.shared_bytes * (2 * threads > kVectorThreads ? 5 : 3) / 8 - task.sources;
    const int half_warps = threads / kPanelRows;
    const int most = std::clamp(static_cast<int>(room / round_panel_bytes(task)), 1, half_warps);
    const int panels = divide_up(panel_count(task), task.blocks);
    task.round_panels = divide_up(panels, divide_up(panels, most));
    task.source_step = half_warps / task.turns;
    task.turn_step = half_warps % task.turns;
  }
  task.work = task.sources + task.round_panels * task.panel_sources * int{sizeof(Source)};
  return std::max(task.work + threads * int{sizeof(Octet)},
                  task.sources + static_cast<int>(task.round_panels * round_panel_bytes(task)));
}

// The estimate is a thread for each octet of the input, or for every 32 bytes of a block's weights
// if that is more. The threads must hold whole Hadamard blocks.
int choose_threads(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                   int64_t block_bytes) {
  const int64_t wanted = std::max<int64_t>(
      {input.count * input.padded_width() / kOctet, block_bytes / 32, 2 * kWarpLanes});
  const auto estimate =
      static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(wanted), kVectorThreads));
  const int threads = stream.tuned(KnobId::kThreads).value_or(estimate);
  const auto suits = [&](const ProductTask& task) {
    return threads * kOctet % task.basis.block == 0;
  };
  return std::ranges::all_of(tasks, suits) ? threads : estimate;
}

// Has the launch before, or the one before that, ask for the start of each block's weights.
void fetch_early(Stream& stream, std::span<VectorTask> tasks, int blocks) {
  auto* earlier = stream.program().find_recent<VectorProducts>(ptx::entry_point(multiply_token), 2);
  if (earlier == nullptr) return;
  const double bytes = prefetch_bytes(stream, KnobId::kEarlyPrefetch,
                                      stream.starts_early() ? 0 : kLaunchingNanoseconds);
  std::ranges::transform(tasks, earlier->next.begin(), [&](VectorTask& task) -> WeightRuns {
    const int64_t wanted = static_cast<int64_t>(bytes) / blocks / task.panel_sources;
    const auto lines =
        static_cast<int>(std::min(wanted, task.block_panels * task.panel_bytes) / kPrefetchStride);
    task.fetched_bytes = lines * kPrefetchStride;
    return {task.weights,       task.up, task.panel_bytes, task.blocks, task.block_panels,
            task.longer_blocks, lines};
  });
}

}  // namespace

bool fits_vector_product(const Gpu& device, const Input& input, const ProductTask& task,
                         const Routing& routing) {
  if (int64_t{input.count} * input.padded_width() > device.shared_bytes ||
      kVectorThreads * kOctet % task.basis.block != 0) {
    return false;
  }
  VectorTask described = describe(input, task, routing);
  described.blocks = 1;
  return plan_rounds(device, kVectorThreads, described) <= device.shared_bytes;
}

void multiply_vector(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                     const Routing& routing) {
  TERND_CHECK(tasks.size() <= kMaxTasks);
  const Gpu& device = stream.device();
  VectorProducts p{input, routing};
  const std::span planned = std::span(p.tasks).first(tasks.size());
  int64_t bytes = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    planned[i] = describe(input, tasks[i], routing);
    bytes += task_bytes(planned[i]);
  }
  TERND_CHECK(bytes > 0);

  Geometry geometry{{0}, choose_threads(stream, input, tasks, bytes / device.multiprocessors)};
  const int64_t spare_blocks = std::max<int64_t>(device.multiprocessors - std::ssize(tasks), 0);
  for (VectorTask& task : planned) {
    const int share = 1 + static_cast<int>(spare_blocks * task_bytes(task) / bytes);
    task.first_block = geometry.blocks.x;
    task.blocks = std::min(share, panel_count(task));
    task.block_panels = panel_count(task) / task.blocks;
    task.longer_blocks = panel_count(task) % task.blocks;
    geometry.blocks.x += task.blocks;
    geometry.shared_bytes =
        std::max(geometry.shared_bytes, plan_rounds(device, geometry.threads, task));
  }
  // Until a launch has made its choices, it does not know its weights.
  const double own_bytes = routing.logits != nullptr ? 0
                                                     : prefetch_bytes(stream, KnobId::kOwnPrefetch,
                                                                      kPreparingNanoseconds);
  for (VectorTask& task : planned) {
    task.prefetch_bytes = static_cast<int>(own_bytes / geometry.blocks.x / task.panel_sources);
  }
  if (routing.used == 0) fetch_early(stream, planned, geometry.blocks.x);
  launch(stream, multiply_token, geometry, p);
}

}  // namespace ternd::cuda
