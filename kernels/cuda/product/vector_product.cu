#include <algorithm>
#include <bit>

#include "kernels/check.h"
#include "kernels/cuda/product/block_dots.cuh"
#include "kernels/cuda/product/half_dots.cuh"
#include "kernels/cuda/product/prefetch.cuh"
#include "kernels/cuda/product/routing.cuh"
#include "kernels/cuda/product/vector_product.h"

// One block for each multiprocessor owns a run of a job's output panels. It asks L2 for its first
// weights, and prepares the input in shared memory while they arrive. Then it works in rounds: all
// its threads compute the dot products of blocks, in any order, and one thread for each row adds
// them in the scalar kernel's order. Last, it asks L2 for the next product's weights.
namespace ternd::cuda {
namespace {

// As many as leave each 80 registers, which a block of wide codes needs.
constexpr int kVectorThreads = 768;

// About as long as a block needs to prepare its input, and as a launch needs to follow another.
constexpr int kPreparingNanoseconds = 2500;
constexpr int kLaunchingNanoseconds = 2500;

// An output panel has sources: its own weights, gate and up, or one for each chosen expert. A row
// of floats without terms counts as a panel.
struct VectorJob : ProductTask {
  int64_t panel_bytes = 0;
  int panel_sources = 0;
  int row_blocks = 0;  // of weights
  int dot_stride = 0;  // an odd number of quads, to spread the banks

  int first_block = 0;
  int blocks = 0;
  int block_panels = 0;
  int longer_blocks = 0;  // the first have one panel more
  int round_panels = 0;
  int prefetch_bytes = 0;  // of each source
  int fetched_bytes = 0;   // likewise, by the launch before
  int turns = 0;           // these three are a Walk's
  int source_step = 0;
  int turn_step = 0;

  // Offsets in shared memory, which starts with the prepared input.
  int scales = 0;
  int choices = 0;
  int round = 0;  // the first panel of the round, and the end of the block's
  int sources = 0;
  int work = 0;  // the exchange, and later the dot products

  bool operator==(const VectorJob&) const = default;
};

struct VectorProducts {
  Input input;
  Routing routing;
  std::array<VectorJob, kMaxJobs> jobs;
  NextWeights next;
  LaunchClock* clock = nullptr;

  bool operator==(const VectorProducts&) const = default;
};

// What one block of threads does.
class VectorBlock {
 public:
  __device__ __forceinline__ VectorBlock(const VectorProducts& p, const VectorJob& job)
      : p_(p), job_(job) {}

  __device__ __forceinline__ void run() const {
    const int index = static_cast<int>(blockIdx.x) - job_.first_block;
    const int first = index * job_.block_panels + min(index, job_.longer_blocks);
    const int end = first + job_.block_panels + (index < job_.longer_blocks ? 1 : 0);

    prefetch_vectors(index);
    // Until the launch before has ended, which experts are mixed is not known.
    if (p_.routing.used == 0) prefetch<false>(first, end, job_.fetched_bytes);
    const LaunchScope scope(p_.clock);
    if (mixes()) prefetch<true>(first, end, 0);
    const bool is_router = routes() && warp_index() == warp_count() - 1;
    if (is_router) choose_experts(p_.routing, p_.routing.logits, shared_choices());
    prepare_input();
    __syncthreads();
    if (is_router && index == 0)
      weigh_choices(p_.routing.used, shared_choices(), p_.routing.choices);
    if (job_.codec.is_quantized()) {
      multiply_panels(first, end,
                      [&](int sources) { compute_dots(job_.codec, start_walk(sources)); });
    } else if (job_.has_terms) {
      multiply_panels(first, end, [&](int sources) { compute_half_dots(sources); });
    } else if (job_.codec.type == WeightType::kF32) {
      multiply_rows<WeightType::kF32>(first, end);
    } else if (job_.codec.type == WeightType::kF16) {
      multiply_rows<WeightType::kF16>(first, end);
    } else {
      multiply_rows<WeightType::kBF16>(first, end);
    }
    prefetch_runs(p_.next, static_cast<int>(blockIdx.x) * threads() + thread_index(),
                  static_cast<int>(gridDim.x) * threads());
  }

 private:
  __device__ __forceinline__ static int threads() { return static_cast<int>(blockDim.x); }

  template <typename T>
  __device__ __forceinline__ static T* shared(int offset) {
    return pointer_to<T>(dynamic_shared() + offset);
  }

  __device__ __forceinline__ bool routes() const { return p_.routing.logits != nullptr; }
  __device__ __forceinline__ bool mixes() const { return p_.routing.used > 0 && !routes(); }
  __device__ __forceinline__ Choice* shared_choices() const { return shared<Choice>(job_.choices); }
  __device__ __forceinline__ int scale_stride() const { return p_.input.segments() * kOctet; }

  template <bool kMayRoute = true>
  __device__ __forceinline__ const std::byte* source_weights(int panel, int part) const {
    if (kMayRoute && routes()) {
      const int expert_panels = job_.output.panels() / p_.routing.used;
      panel =
          shared_choices()[panel / expert_panels].expert * expert_panels + panel % expert_panels;
    } else if (kMayRoute && mixes()) {
      panel += p_.routing.choices[part].expert * job_.output.panels();
    }
    return (job_.up != nullptr && part == 1 ? job_.up : job_.weights) + panel * job_.panel_bytes;
  }

  // The norm's weights and the signs, which the step's other weights have pushed out of L2.
  __device__ __forceinline__ void prefetch_vectors(int block) const {
    const int column = (thread_index() * job_.blocks + block) * (kPrefetchStride / 4);
    if (column >= p_.input.width) return;
    if (p_.input.norm_weights != nullptr) prefetch_to_l2(p_.input.norm_weights + column);
    if (job_.basis.signs != nullptr && column % (kOctet * kPrefetchStride) == 0) {
      prefetch_to_l2(job_.basis.signs + column / kOctet);
    }
  }

  // The start of these panels' weights. The last threads go first, having the least to prepare.
  template <bool kMayRoute>
  __device__ __forceinline__ void prefetch(int first, int end, int skipped) const {
    // Unsigned, since the compiler would otherwise keep a 64-bit offset through all the rounds.
    const auto bytes = static_cast<unsigned>(
        min(int64_t{skipped + job_.prefetch_bytes}, (end - first) * job_.panel_bytes));
#pragma unroll 1
    for (unsigned at = skipped + (blockDim.x - 1 - threadIdx.x) * kPrefetchStride; at < bytes;
         at += blockDim.x * kPrefetchStride) {
#pragma unroll 1
      for (int part = 0; part < job_.panel_sources; ++part) {
        prefetch_to_l2(source_weights<kMayRoute>(first, part) + at);
      }
    }
  }

  __device__ __forceinline__ void prepare_input() const {
    const Input& input = p_.input;
    auto* exchange = shared<float4>(job_.work);
    const float factor = row_factor(input, 0, exchange);
    const int octets = input.count * input.padded_width() / kOctet;
#pragma unroll 1
    for (int first = 0; first < octets; first += threads()) {
      const int index = first + thread_index();
      const int row = input.count == 1 ? 0 : index * kOctet / input.padded_width();
      const int column = index * kOctet - row * input.padded_width();
      const bool is_active = index < octets;
      const Octet octet =
          prepare_octet(input, job_.basis, input.rows + (is_active ? row * input.width : 0), column,
                        factor, is_active, exchange);
      if (!is_active) continue;
      const int group = job_.group();
      if (group == 0) {
        shared<float4>(0)[2 * index] = octet.quad(0);
        shared<float4>(0)[2 * index + 1] = octet.quad(1);
        continue;
      }
      if (job_.has_terms) {
        const int segment = column / kSegment;
        const float scale =
            write_terms(octet, job_.codec.type, shared<std::byte>(4 * kSegment * segment));
        if (lane_index() == 0) shared<float>(job_.scales)[segment] = scale;
        continue;
      }
      const QuantizedOctet quantized = quantize(octet, group);
      shared<uint2>(0)[index] = quantized.integers;
      if ((column & (group - 1)) == 0) {
        const int block = column >> (__ffs(group) - 1);
        shared<float>(job_.scales)[row * scale_stride() + block] = quantized.scale;
      }
    }
  }

  template <WeightType kType>
  __device__ __forceinline__ void multiply_rows(int first, int end) const {
    const int quads = divide_up(p_.input.width, kQuadWeights);
#pragma unroll 1
    for (int row = first + warp_index(); row < end; row += warp_count()) {
      const std::byte* weights = job_.weights + row * job_.panel_bytes;
      float sum = 0;
#pragma unroll 8
      for (int quad = lane_index(); quad < quads; quad += kWarpLanes) {
        sum = add_quad(read_quad<kType>(weights, quad), shared<float4>(0)[quad], sum);
      }
      sum = warp_sum(sum);
      if (lane_index() == 0) Destination(job_.output, 0, row).write(job_.output, sum);
    }
  }

  template <typename ComputeDots>
  __device__ __forceinline__ void multiply_panels(int first, int end,
                                                  const ComputeDots& compute) const {
#pragma unroll 1
    for (; first < end; first += job_.round_panels) {
      const int listed = min(job_.round_panels, end - first) * job_.panel_sources;
      list_sources(first, listed);
      // The widest layouts leave no register for these.
      if (thread_index() == 0) *shared<int2>(job_.round) = make_int2(first, end);
      __syncthreads();
      compute(listed);
      first = shared<int2>(job_.round)->x;
      end = shared<int2>(job_.round)->y;
      const int panels = min(job_.round_panels, end - first);
      const int source_count = panels * job_.panel_sources;
      // Memory would otherwise be idle between the rounds.
      prefetch<true>(first + panels, end, 0);
      const int column = first * kPanelRows + thread_index();
      const bool writes = half_warp_index() < panels && column < job_.output.width;
      const Destination destination = writes ? Destination(job_.output, 0, column) : Destination();
      __syncthreads();
      add_dots(source_count);
      __syncthreads();
      if (writes) destination.write(job_.output, combine_sources(half_warp_index(), panel_row()));
    }
  }

  __device__ __forceinline__ void compute_half_dots(int source_count) const {
    if (job_.codec.type == WeightType::kF16)
      return compute_half_dots<WeightType::kF16>(source_count);
    compute_half_dots<WeightType::kBF16>(source_count);
  }

  // The warps take the sources' segments in rotation. Every column of their products is the token.
  template <WeightType kType>
  __device__ __forceinline__ void compute_half_dots(int source_count) const {
    const int chunks = p_.input.width / kHalfChunkColumns;
#pragma unroll 1
    for (int item = warp_index(); item < source_count * job_.row_blocks; item += warp_count()) {
      const int source = item / job_.row_blocks;
      const int segment = item % job_.row_blocks;
      HalfDots<kType, 1, 1> dots;
      dots.template compute<2>(
          shared<Source>(job_.sources)[source].weights + 2 * kSegment * segment, 2 * p_.input.width,
          0, min(chunks - segment * kSegmentChunks, kSegmentChunks),
          [&](int) { return shared<std::byte>(4 * kSegment * segment + term_offset()); });
      if (lane_index() % 4 != 0) continue;
      shared<float>(dots_offset(source, lane_index() / 4))[segment] = dots.dot(0, 0, 0);
      shared<float>(dots_offset(source, lane_index() / 4 + 8))[segment] = dots.dot(0, 0, 1);
    }
  }

  __device__ __forceinline__ Walk start_walk(int source_count) const {
    const int steps_back = static_cast<int>(blockDim.x / kPanelRows) - 1 - half_warp_index();
    return {shared<Source>(job_.sources),
            source_count,
            job_.turns,
            job_.source_step,
            job_.turn_step,
            job_.dot_stride,
            -1 - steps_back / job_.turns,
            job_.turns - 1 - steps_back % job_.turns};
  }

  __device__ __forceinline__ int input_row(int source) const {
    return mixes() ? source % job_.panel_sources : 0;
  }

  __device__ __forceinline__ int dots_offset(int source, int row) const {
    return job_.work + (source * kPanelRows + row) * job_.dot_stride * 4;
  }

  __device__ __forceinline__ void list_sources(int first, int count) const {
#pragma unroll 1
    for (int i = thread_index(); i < count; i += threads()) {
      const std::byte* weights =
          source_weights(first + i / job_.panel_sources, i % job_.panel_sources);
      shared<Source>(job_.sources)[i] = {weights, input_row(i) * p_.input.padded_width(),
                                         dots_offset(i, 0)};
    }
  }

  // Each row's sum takes the place of its first dot product.
  __device__ __forceinline__ void add_dots(int source_count) const {
#pragma unroll 1
    for (int i = thread_index(); i < source_count * kPanelRows; i += threads()) {
      auto* dots = shared<float>(dots_offset(0, i));
      const float* scales = shared<float>(job_.scales) + input_row(i / kPanelRows) * scale_stride();
      const int quads = job_.row_blocks / 4;
      float sum = 0;
#pragma unroll 4
      for (int quad = 0; quad < quads; ++quad) {
        sum = add_quad(reinterpret_cast<const float4*>(dots)[quad],
                       reinterpret_cast<const float4*>(scales)[quad], sum);
      }
#pragma unroll 1
      for (int b = 4 * quads; b < job_.row_blocks; ++b) sum = fmaf(dots[b], scales[b], sum);
      *dots = sum;
    }
  }

  __device__ __forceinline__ float combine_sources(int panel, int row) const {
    const auto source_sum = [&](int part) {
      return *shared<float>(dots_offset(panel * job_.panel_sources + part, row));
    };
    if (job_.up != nullptr) return silu(source_sum(0)) * source_sum(1);
    if (!mixes()) return source_sum(0);
    float sum = 0;
#pragma unroll 4
    for (int part = 0; part < job_.panel_sources; ++part) {
      sum = fmaf(p_.routing.choices[part].weight, source_sum(part), sum);
    }
    return sum;
  }

  const VectorProducts& p_;
  const VectorJob& job_;
};

__global__ void __launch_bounds__(kVectorThreads, 1)
    multiply_token(const __grid_constant__ VectorProducts p) {
  int index = 0;
  while (static_cast<int>(blockIdx.x) >= p.jobs[index].first_block + p.jobs[index].blocks) ++index;
  VectorBlock(p, p.jobs[index]).run();
}

int panel_count(const ProductTask& job) {
  return job.group() > 0 ? job.output.panels() : job.output.width;
}

int64_t job_bytes(const VectorJob& job) {
  return panel_count(job) * job.panel_bytes * job.panel_sources;
}

// Shared memory for each panel of a round.
int64_t round_panel_bytes(const VectorJob& job) {
  return job.panel_sources * (int64_t{sizeof(Source)} + int64_t{kPanelRows} * job.dot_stride * 4);
}

// All that does not depend on the grid.
VectorJob describe(const Input& input, const ProductTask& job, const Routing& routing) {
  VectorJob result{job};
  result.panel_bytes = job.codec.panel_bytes(input.width);
  result.panel_sources = job.up != nullptr ? 2 : input.count;
  const int values = input.count * input.padded_width();
  if (job.group() > 0) {
    result.row_blocks = divide_up(input.width, job.group());
    result.dot_stride = round_up(result.row_blocks, 4) | 4;
    result.turns = divide_up(result.row_blocks, job.has_terms ? 1 : job.codec.layout.turn_blocks());
    result.scales = values * (job.has_terms ? 4 : 1);
    result.choices = result.scales + values / kOctet;
  } else {
    result.panel_bytes /= kPanelRows;
    result.choices = values * 4;
  }
  result.round = result.choices + routing.used * int{sizeof(Choice)};
  result.sources = round_up(result.round + int{sizeof(int2)}, 16);
  return result;
}

// Returns the shared memory that the job needs. Loads in flight take room in L1, which is what the
// multiprocessor's shared memory leaves, so rounds stop short of all of it. A block of half the
// threads leaves room for one of a launch that starts early.
int plan_rounds(const Gpu& device, int threads, VectorJob& job) {
  if (job.group() > 0) {
    const int64_t room =
        device.shared_bytes * (2 * threads > kVectorThreads ? 5 : 3) / 8 - job.sources;
    const int half_warps = threads / kPanelRows;
    const int most = std::clamp(static_cast<int>(room / round_panel_bytes(job)), 1, half_warps);
    const int panels = divide_up(panel_count(job), job.blocks);
    job.round_panels = divide_up(panels, divide_up(panels, most));
    job.source_step = half_warps / job.turns;
    job.turn_step = half_warps % job.turns;
  }
  job.work = job.sources + job.round_panels * job.panel_sources * int{sizeof(Source)};
  return std::max(job.work + threads * int{sizeof(Octet)},
                  job.sources + static_cast<int>(job.round_panels * round_panel_bytes(job)));
}

// The estimate is one for each octet of the input, and for every 32 bytes of a block's weights.
// They must hold whole Hadamard blocks.
int choose_threads(Stream& stream, const Input& input, std::span<const ProductTask> jobs,
                   int64_t block_bytes) {
  const int64_t wanted = std::max<int64_t>(
      {input.count * input.padded_width() / kOctet, block_bytes / 32, 2 * kWarpLanes});
  const auto estimate =
      static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(wanted), kVectorThreads));
  const int threads = stream.choice(KnobId::kThreads).value_or(estimate);
  const auto suits = [&](const ProductTask& job) {
    return threads * kOctet % job.basis.block == 0;
  };
  return std::ranges::all_of(jobs, suits) ? threads : estimate;
}

// Has the launch before, or the one before that, ask for the start of each block's weights.
void fetch_early(Stream& stream, std::span<VectorJob> jobs, int blocks) {
  auto* earlier = stream.program().find_recent<VectorProducts>(ptx::entry_point(multiply_token), 2);
  if (earlier == nullptr) return;
  const double bytes = prefetch_bytes(stream, KnobId::kEarlyPrefetch,
                                      stream.starts_early() ? 0 : kLaunchingNanoseconds);
  std::ranges::transform(jobs, earlier->next.begin(), [&](VectorJob& job) -> WeightRuns {
    const int64_t wanted = static_cast<int64_t>(bytes) / blocks / job.panel_sources;
    const auto lines =
        static_cast<int>(std::min(wanted, job.block_panels * job.panel_bytes) / kPrefetchStride);
    job.fetched_bytes = lines * kPrefetchStride;
    return {job.weights,       job.up, job.panel_bytes, job.blocks, job.block_panels,
            job.longer_blocks, lines};
  });
}

}  // namespace

bool fits_vector_product(const Gpu& device, const Input& input, const ProductTask& job,
                         const Routing& routing) {
  if (int64_t{input.count} * input.padded_width() > device.shared_bytes ||
      kVectorThreads * kOctet % job.basis.block != 0) {
    return false;
  }
  VectorJob described = describe(input, job, routing);
  described.blocks = 1;
  return plan_rounds(device, kVectorThreads, described) <= device.shared_bytes;
}

void multiply_vector(Stream& stream, const Input& input, std::span<const ProductTask> jobs,
                     const Routing& routing) {
  TERND_CHECK(jobs.size() <= kMaxJobs);
  const Gpu& device = stream.device();
  VectorProducts p{input, routing};
  const std::span planned = std::span(p.jobs).first(jobs.size());
  int64_t bytes = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    planned[i] = describe(input, jobs[i], routing);
    bytes += job_bytes(planned[i]);
  }
  TERND_CHECK(bytes > 0);

  Geometry geometry{{0}, choose_threads(stream, input, jobs, bytes / device.multiprocessors)};
  const int64_t spare_blocks = std::max<int64_t>(device.multiprocessors - std::ssize(jobs), 0);
  for (VectorJob& job : planned) {
    const int share = 1 + static_cast<int>(spare_blocks * job_bytes(job) / bytes);
    job.first_block = geometry.blocks.x;
    job.blocks = std::min(share, panel_count(job));
    job.block_panels = panel_count(job) / job.blocks;
    job.longer_blocks = panel_count(job) % job.blocks;
    geometry.blocks.x += job.blocks;
    geometry.shared_bytes =
        std::max(geometry.shared_bytes, plan_rounds(device, geometry.threads, job));
  }
  // Until a launch has made its choices, it does not know its weights.
  const double own_bytes = routing.logits != nullptr ? 0
                                                     : prefetch_bytes(stream, KnobId::kOwnPrefetch,
                                                                      kPreparingNanoseconds);
  for (VectorJob& job : planned) {
    job.prefetch_bytes = static_cast<int>(own_bytes / geometry.blocks.x / job.panel_sources);
  }
  if (routing.used == 0) fetch_early(stream, planned, geometry.blocks.x);
  launch(stream, multiply_token, geometry, p);
}

}  // namespace ternd::cuda
