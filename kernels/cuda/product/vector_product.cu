#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/check.h"
#include "kernels/cuda/product/activations.cuh"
#include "kernels/cuda/product/routing.cuh"
#include "kernels/cuda/product/vector_product.h"
#include "kernels/cuda/product/weights.cuh"

// One block for each multiprocessor owns a run of a job's output panels. It asks L2 for its first
// weights, and prepares the input in shared memory while they arrive. Then it works in rounds: all
// its threads compute the dot products of blocks, in any order, and one thread for each row adds
// them in the scalar kernel's order.
namespace ternd::cuda {
namespace {

constexpr int kPrefetchStride = 64;

// About as long as a block needs to prepare its input.
constexpr double kPrefetchSeconds = 2.5e-6;

// A panel of weights that goes into an output panel: its own, one of gate and up, or an expert's.
struct alignas(16) Source {
  const std::byte* weights;
  int activations;  // offsets in shared memory
  int dots;
};

struct VectorJob : Job {
  int first_block = 0;
  int blocks = 0;
  int64_t panel_bytes = 0;
  int panel_sources = 0;
  int round_panels = 0;
  int row_blocks = 0;  // of weights
  int dot_stride = 0;  // floats from row to row; an odd number of quads, to spread the banks

  // Offsets in shared memory, which starts with the prepared input.
  int scales = 0;
  int choices = 0;
  int sources = 0;
  int work = 0;  // the exchange, and later the dot products

  bool operator==(const VectorJob&) const = default;
};

struct VectorProducts {
  Input input;
  Routing routing;
  std::array<VectorJob, kMaxJobs> jobs;
  int prefetch_bytes = 0;  // of each block

  bool operator==(const VectorProducts&) const = default;
};

// Half a warp has a panel's 16 rows, and the block's half-warps take the turns of its sources.
struct Walk {
  int source_count;
  int turns;  // in a source
  int source;
  int turn;
  int source_step;
  int turn_step;

  __device__ __forceinline__ void advance() {
    source += source_step;
    turn += turn_step;
    if (turn < turns) return;
    turn -= turns;
    ++source;
  }
};

__device__ __forceinline__ Walk start_walk(const VectorJob& job, int source_count) {
  const int turns = divide_up(job.row_blocks, job.codec.layout.turn_blocks());
  const int team = thread_index() / kPanelRows;
  const int teams = static_cast<int>(blockDim.x) / kPanelRows;
  return {source_count, turns, team / turns, team % turns, teams / turns, teams % turns};
}

__device__ __forceinline__ uint4 load_chunk(const std::byte* bytes) {
  return load_streaming(reinterpret_cast<const uint4*>(bytes));
}

template <int kIndex>
__device__ __forceinline__ float block_dot(const Codec& codec, const std::byte* record, int row,
                                           const std::byte* activations) {
  constexpr Layout layout = kLayout<kIndex>;
  Factors factors;
  factors.read(layout, codec, record, row);
  uint4 low{};
  uint4 high{};
  int32_t products = 0;
  int32_t sum = 0;
  int32_t min_sum = 0;
#pragma unroll
  for (int slice = 0; slice < layout.slices(); ++slice) {
    if (slice * layout.low_bits() % 8 == 0)
      low = load_chunk(record + low_place(layout, row, slice));
    if (layout.has_high_word()) {
      const uint32_t word = read_high(layout, record, row, slice, 0);
      high = make_uint4(word, word >> 2, word >> 4, word >> 6);
    } else if (layout.high_bits() > 0 && slice * layout.high_bits() % 8 == 0) {
      high = load_chunk(record + high_place(layout, row, slice));
    }
    const uint4 values = read_as<uint4>(activations + slice * kSliceWeights);
    const auto add = [&](uint32_t low_word, uint32_t high_word, uint32_t four_values) {
      products = dp4a(unpack(layout, codec, low_word, high_word, slice), four_values, products);
      if (!layout.has_min) return;
      min_sum = dp4a(factors.sub_min(layout, slice) * kEachByte, four_values, min_sum);
    };
    add(low.x, high.x, values.x);
    add(low.y, high.y, values.y);
    add(low.z, high.z, values.z);
    add(low.w, high.w, values.w);
    if ((slice + 1) * kSliceWeights % layout.sub_block_weights == 0) {
      sum += factors.sub_scale(layout, slice) * products;
      products = 0;
    }
  }
  return factors.dot(layout, sum, min_sum);
}

template <int kIndex>
__device__ __forceinline__ void compute_dots(const VectorJob& job, Walk walk) {
  constexpr Layout layout = kLayout<kIndex>;
  constexpr int kBlocks = layout.turn_blocks();
  struct alignas(kBlocks * sizeof(float)) Dots {
    float values[kBlocks];
  };
  const Codec codec = job.codec;
  std::byte* shared = dynamic_shared();
  const Source* sources = pointer_to<Source>(shared + job.sources);
  const int row = thread_index() % kPanelRows;
  std::byte* row_dots = shared + row * job.dot_stride * 4;
#pragma unroll 1
  for (; walk.source < walk.source_count; walk.advance()) {
    const Source source = sources[walk.source];
    const std::byte* records = source.weights + walk.turn * (kBlocks * layout.record_bytes());
    const std::byte* activations =
        shared + source.activations + walk.turn * (kBlocks * layout.block_weights);
    Dots dots;
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      dots.values[i] = block_dot<kIndex>(codec, records + i * layout.record_bytes(), row,
                                         activations + i * layout.block_weights);
    }
    pointer_to<Dots>(row_dots + source.dots)[walk.turn] = dots;
  }
}

template <int... kIndices>
__device__ __forceinline__ void compute_dots(const VectorJob& job, const Walk& walk,
                                             std::integer_sequence<int, kIndices...> /*all*/) {
  const int index = job.codec.layout_index;
  (void)((index == kIndices && (compute_dots<kIndices>(job, walk), true)) || ...);
}

// What one block of threads does.
class VectorBlock {
 public:
  __device__ __forceinline__ VectorBlock(const VectorProducts& p, const VectorJob& job)
      : p_(p), job_(job) {}

  __device__ __forceinline__ void run() const {
    const bool is_quantized = job_.codec.is_quantized();
    const int units = is_quantized ? job_.output.panels() : job_.output.width;
    const int index = static_cast<int>(blockIdx.x) - job_.first_block;
    const int larger_shares = units % job_.blocks;
    const int first = index * (units / job_.blocks) + min(index, larger_shares);
    const int end = first + units / job_.blocks + (index < larger_shares ? 1 : 0);

    if (routes()) {
      if (warp_index() == warp_count() - 1) route(p_.routing, p_.routing.logits, shared_choices());
    } else {
      prefetch_vectors();
      prefetch(first, end);
    }
    prepare_input();
    __syncthreads();
    if (routes() && index == 0) publish_choices();
    if (is_quantized) {
      multiply_panels(first, end);
    } else if (job_.codec.type == WeightType::kF32) {
      multiply_rows<WeightType::kF32>(first, end);
    } else if (job_.codec.type == WeightType::kF16) {
      multiply_rows<WeightType::kF16>(first, end);
    } else {
      multiply_rows<WeightType::kBF16>(first, end);
    }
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

  __device__ __forceinline__ void publish_choices() const {
#pragma unroll 1
    for (int i = thread_index(); i < p_.routing.used; i += threads()) {
      p_.routing.choices[i] = shared_choices()[i];
    }
  }

  // Source number `index`, counted from the first of this output panel.
  __device__ __forceinline__ const std::byte* source_weights(int panel, int index) const {
    const int part = index % job_.panel_sources;
    panel += index / job_.panel_sources;
    if (routes()) {
      const int expert_panels = job_.output.panels() / p_.routing.used;
      panel =
          shared_choices()[panel / expert_panels].expert * expert_panels + panel % expert_panels;
    } else if (mixes()) {
      panel += p_.routing.choices[part].expert * job_.output.panels();
    }
    return (job_.up != nullptr && part == 1 ? job_.up : job_.weights) + panel * job_.panel_bytes;
  }

  // The norm's weights and the signs, which the step's other weights have pushed out of L2.
  __device__ __forceinline__ void prefetch_vectors() const {
    const int index = static_cast<int>(blockIdx.x) - job_.first_block;
    const int column = (thread_index() * job_.blocks + index) * (kPrefetchStride / 4);
    if (column >= p_.input.width) return;
    if (p_.input.norm_weights != nullptr) prefetch_to_l2(p_.input.norm_weights + column);
    if (job_.basis.signs != nullptr) prefetch_to_l2(job_.basis.signs + column);
  }

  // The start of the weights of these panels, or rows of floats.
  __device__ __forceinline__ void prefetch(int first, int end) const {
    const auto unit_bytes = static_cast<int>(job_.panel_bytes);
#pragma unroll 1
    for (int at = thread_index() * kPrefetchStride; at < p_.prefetch_bytes;
         at += threads() * kPrefetchStride) {
      if (at / unit_bytes >= (end - first) * job_.panel_sources) break;
      prefetch_to_l2(source_weights(first, at / unit_bytes) + at % unit_bytes);
    }
  }

  __device__ __forceinline__ void prepare_input() const {
    const Input& input = p_.input;
    auto* exchange = shared<float4>(job_.work);
    const float norm = norm_factor(input, input.rows, exchange);
    const int octets = input.count * input.padded_width() / kOctet;
#pragma unroll 1
    for (int first = 0; first < octets; first += threads()) {
      const int index = first + thread_index();
      const int row = input.count == 1 ? 0 : index * kOctet / input.padded_width();
      const int column = index * kOctet - row * input.padded_width();
      const bool is_active = index < octets;
      const Octet octet =
          prepare_octet(input, job_.basis, input.rows + (is_active ? row * input.width : 0), column,
                        norm, is_active, exchange);
      if (!is_active) continue;
      const int group = job_.group();
      if (group == 0) {
        shared<float4>(0)[2 * index] = octet.quad(0);
        shared<float4>(0)[2 * index + 1] = octet.quad(1);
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
      if (lane_index() == 0) write_sum(job_.output, 0, row, sum);
    }
  }

  __device__ __forceinline__ void multiply_panels(int first, int end) const {
#pragma unroll 1
    for (; first < end; first += job_.round_panels) {
      const int panels = min(job_.round_panels, end - first);
      const int source_count = panels * job_.panel_sources;
      list_sources(first, source_count);
      __syncthreads();
      compute_dots(job_, start_walk(job_, source_count),
                   std::make_integer_sequence<int, kLayoutCount>());
      // Memory would otherwise be idle between the rounds.
      if (first + panels < end) prefetch(first + panels, end);
      __syncthreads();
      add_dots(source_count);
      __syncthreads();
      write_panels(first, panels);
    }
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
      shared<Source>(job_.sources)[i] = {source_weights(first, i),
                                         input_row(i) * p_.input.padded_width(), dots_offset(i, 0)};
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

  __device__ __forceinline__ void write_panels(int first, int panels) const {
    const int rows = min(panels * kPanelRows, job_.output.width - first * kPanelRows);
#pragma unroll 1
    for (int i = thread_index(); i < rows; i += threads()) {
      const int column = first * kPanelRows + i;
      const auto sum = [&](int part) {
        return *shared<float>(
            dots_offset(i / kPanelRows * job_.panel_sources + part, i % kPanelRows));
      };
      if (!mixes()) {
        write_sum(job_.output, 0, column, job_.up != nullptr ? silu(sum(0)) * sum(1) : sum(0));
        continue;
      }
      float value = job_.output.rows[column];
#pragma unroll 4
      for (int part = 0; part < job_.panel_sources; ++part) {
        value += p_.routing.choices[part].weight * sum(part);
      }
      job_.output.rows[column] = value;
    }
  }

  const VectorProducts& p_;
  const VectorJob& job_;
};

__global__ void __launch_bounds__(kMaxThreads, 1)
    multiply_token(const __grid_constant__ VectorProducts p) {
  int index = 0;
  while (static_cast<int>(blockIdx.x) >= p.jobs[index].first_block + p.jobs[index].blocks) ++index;
  VectorBlock(p, p.jobs[index]).run();
}

int unit_count(const Job& job) {
  return job.codec.is_quantized() ? job.output.panels() : job.output.width;
}

int64_t job_bytes(const VectorJob& job) {
  return unit_count(job) * job.panel_bytes * job.panel_sources;
}

// Shared memory for each panel of a round.
int64_t round_panel_bytes(const VectorJob& job) {
  return job.panel_sources * (int64_t{sizeof(Source)} + int64_t{kPanelRows} * job.dot_stride * 4);
}

// All that does not depend on the grid. A row of floats counts as a panel.
VectorJob describe(const Input& input, const Job& job, const Routing& routing) {
  VectorJob result{job};
  result.panel_bytes = job.codec.panel_bytes(input.width);
  result.panel_sources = job.up != nullptr ? 2 : input.count;
  const int values = input.count * input.padded_width();
  if (job.codec.is_quantized()) {
    result.row_blocks = input.width / job.group();
    result.dot_stride = round_up(result.row_blocks, 4) | 4;
    result.scales = values;
    result.choices = values + values / kOctet;
  } else {
    result.panel_bytes /= kPanelRows;
    result.choices = values * 4;
  }
  result.sources = result.choices + round_up(routing.used * int{sizeof(Choice)}, 16);
  return result;
}

// Returns the shared memory that the job needs. Loads in flight take room in L1, which is what the
// multiprocessor's shared memory leaves, so rounds stop short of all of it.
int plan_rounds(const DeviceInfo& device, int threads, VectorJob& job) {
  if (job.codec.is_quantized()) {
    const int64_t room = device.shared_bytes * 5 / 8 - job.sources;
    const int most = std::max(static_cast<int>(room / round_panel_bytes(job)), 1);
    const int panels = divide_up(unit_count(job), job.blocks);
    job.round_panels = divide_up(panels, divide_up(panels, most));
  }
  job.work = job.sources + job.round_panels * job.panel_sources * int{sizeof(Source)};
  return std::max(job.work + threads * int{sizeof(Octet)},
                  job.sources + static_cast<int>(job.round_panels * round_panel_bytes(job)));
}

}  // namespace

bool fits_vector_product(const DeviceInfo& device, const Input& input, const Job& job,
                         const Routing& routing) {
  if (int64_t{input.count} * input.padded_width() > device.shared_bytes) return false;
  VectorJob described = describe(input, job, routing);
  described.blocks = 1;
  return plan_rounds(device, kMaxThreads, described) <= device.shared_bytes;
}

void multiply_vector(Stream& stream, const Input& input, std::span<const Job> jobs,
                     const Routing& routing) {
  TERND_CHECK(jobs.size() <= kMaxJobs);
  const DeviceInfo& device = stream.device();
  VectorProducts p{input, routing};
  const std::span planned = std::span(p.jobs).first(jobs.size());
  int64_t bytes = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    planned[i] = describe(input, jobs[i], routing);
    bytes += job_bytes(planned[i]);
  }
  if (bytes == 0) return;

  // A thread for each octet of the input, and for every 32 bytes of a block's weights.
  const int64_t wanted_threads = std::max<int64_t>(input.count * input.padded_width() / kOctet,
                                                   bytes / device.multiprocessors / 32);
  Geometry geometry{{0},
                    static_cast<int>(std::bit_ceil<uint64_t>(
                        std::clamp<int64_t>(wanted_threads, 2 * kWarpLanes, kMaxThreads)))};
  const int64_t spare_blocks = std::max<int64_t>(device.multiprocessors - std::ssize(jobs), 0);
  for (VectorJob& job : planned) {
    job.first_block = geometry.blocks.x;
    job.blocks =
        std::min(1 + static_cast<int>(spare_blocks * job_bytes(job) / bytes), unit_count(job));
    geometry.blocks.x += job.blocks;
    geometry.shared_bytes =
        std::max(geometry.shared_bytes, plan_rounds(device, geometry.threads, job));
  }
  p.prefetch_bytes =
      static_cast<int>(device.bytes_per_second * kPrefetchSeconds / geometry.blocks.x);
  launch(stream, multiply_token, geometry, p);
}

}  // namespace ternd::cuda
