// The speed of single operations, with a thread for each processor. Weights and pages are far
// larger than any cache, as a model's are. A name starts with its kernel set, as in
// AVX2/product/Q4_K.
#include <benchmark/benchmark.h>

#include <array>
#include <string>
#include <thread>

#include "kernels/cpu/kernel_choice.h"
#include "tests/kernels/sequence_cache.h"

namespace ternd::test {
namespace {

constexpr int64_t kColdBytes = 256 << 20;

using Kernels = const cpu::KernelSet*;

Device make_device(Kernels kernels) {
  return {*kernels, static_cast<int>(std::thread::hardware_concurrency())};
}

void report(benchmark::State& state, int64_t bytes, int64_t multiply_adds) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["B"] = {static_cast<double>(bytes), kRate};
  state.counters["MAC"] = {static_cast<double>(multiply_adds), kRate};
}

void product(benchmark::State& state, Kernels kernels, WeightType type) {
  constexpr int kSize = 4096;
  const auto tokens = static_cast<int>(state.range(0));
  const Device device = make_device(kernels);
  const auto weights = random_rows(type, kSize, kSize);
  std::vector<Matrix> matrices(divide_up(kColdBytes, std::ssize(weights)));
  for (Matrix& matrix : matrices) matrix = device.matrix(type, weights, kSize);
  const Rows input = device.rows(random_floats(size_t{kSize} * tokens, 1), kSize);
  const Rows output = device.rows(tokens, kSize);
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    device->multiply({input}, std::array{Product{matrices[next++ % matrices.size()], output}});
  }
  report(state, std::ssize(weights), int64_t{kSize} * kSize * tokens);
}

void attention(benchmark::State& state, Kernels kernels, CacheType type) {
  constexpr int kDepth = 4096;
  constexpr int kHeads = 32;
  constexpr int kHeadSize = 128;
  const auto tokens = static_cast<int>(state.range(0));
  const KvLayout layout{kHeads / static_cast<int>(state.range(1)), kHeadSize, type, type};
  const Device device = make_device(kernels);
  const int64_t layer_bytes = kDepth / kPageTokens * layout.bytes();
  std::vector<SequenceCache> layers;
  while (std::ssize(layers) * layer_bytes < kColdBytes) {
    layers.emplace_back(device, layout, kDepth, 0x11);  // 0x1111 is a small normal f16
  }
  const Batch batch = layers.front().batch(kDepth - tokens, tokens);
  device->begin_step(batch);
  const auto random_heads = [&](int heads) {
    return device.rows(random_floats(static_cast<size_t>(heads) * kHeadSize * tokens, 1),
                       heads * kHeadSize);
  };
  const AttentionInput fresh{random_heads(kHeads), random_heads(layout.heads),
                             random_heads(layout.heads)};
  const AttentionInput heads{random_heads(kHeads), random_heads(layout.heads),
                             random_heads(layout.heads)};
  const Rows queries = heads.queries;
  const Rows output = device.rows(tokens, queries.width);
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    for (const auto rows :
         {&AttentionInput::queries, &AttentionInput::keys, &AttentionInput::values}) {
      device->copy((fresh.*rows).buffer, (heads.*rows).buffer,
                   int64_t{sizeof(float)} * tokens * (heads.*rows).width);
    }
    const KvLayer& cache = layers[next++ % layers.size()].layer;
    device->rotate_and_store(heads, cache);
    device->attend(queries, cache, output, {});
  }
  report(state, layer_bytes, int64_t{2} * kDepth * queries.width * tokens);
}

// One thread's pass over the strips of a state, as DeltaNet makes it.
void delta_rule(benchmark::State& state, Kernels kernels) {
  constexpr int64_t kStrips = kColdBytes / kStateBlockBytes;
  const auto tokens = static_cast<int>(state.range(0));
  const Device device(*kernels, 1);
  auto* strips = cpu::address<float>(device->allocate(kColdBytes));
  std::fill_n(strips, kStrips * kStateBlockFloats, 1.0F);
  const std::vector<float> inputs = random_floats(size_t{kDeltaHeadSize} * tokens, 1, 0.1F);
  const std::vector<float> halves(tokens, 0.5F);
  std::vector<float> outputs(size_t{kStateStripColumns} * tokens);
  int64_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    float* strip = strips + next * kStateBlockFloats;
    next = (next + 1) % kStrips;
    kernels->delta_rule({.queries = inputs.data(),
                         .keys = inputs.data(),
                         .values = inputs.data(),
                         .input_stride = kDeltaHeadSize,
                         .decays = halves.data(),
                         .betas = halves.data(),
                         .outputs = outputs.data(),
                         .output_stride = kStateStripColumns,
                         .tokens = tokens,
                         .state = strip,
                         .next_state = strips + next * kStateBlockFloats});
  }
  report(state, kStateBlockBytes, int64_t{3} * kStateBlockFloats * tokens);
}

// One thread's work on one row, which is in cache. It includes a copy, to keep the values in range.
constexpr int kRowValues = 4096;
using RowKernel = void (*)(Kernels kernels, float* row, const float* other);

void row_kernel(benchmark::State& state, Kernels kernels, RowKernel run) {
  const std::vector<float> inputs = random_floats(kRowValues, 1);
  std::vector<float> row;
  for ([[maybe_unused]] auto iteration : state) {
    row = inputs;
    run(kernels, row.data(), inputs.data());
  }
  state.SetItemsProcessed(state.iterations() * kRowValues);
}

constexpr std::pair<const char*, RowKernel> kRowKernels[] = {
    {"silu", [](Kernels kernels, float* row,
                const float* other) { kernels->gate_with_silu(row, other, kRowValues); }},
    {"sigmoid", [](Kernels kernels, float* row,
                   const float* other) { kernels->gate_with_sigmoid(row, other, kRowValues); }},
    {"hadamard", [](Kernels kernels, float* row,
                    const float* /*other*/) { kernels->hadamard(row, kRowValues, 1024); }},
    {"quantize",
     [](Kernels kernels, float* row, const float* /*other*/) {
       int8_t integers[kRowValues];
       kernels->quantize(row, kRowValues, integers);
     }},
};

void register_benchmarks(Kernels kernels) {
  const auto add = [&](const std::string& name, auto function, auto... arguments) {
    const std::string full_name = kernels->name + ("/" + name);
    return benchmark::RegisterBenchmark(full_name.c_str(), function, kernels, arguments...)
        ->UseRealTime();
  };
  for (const WeightFormat& format : kWeightFormats) {
    add("product/" + std::string(format.name), product, format.type)
        ->ArgNames({"tokens"})
        ->ArgsProduct({{1, 2, 3, 4, 8, 16, 128}});
  }
  for (const CacheType type : kCacheTypes) {
    add("attention/" + std::string(cache_type_name(type)), attention, type)
        ->ArgNames({"tokens", "group"})
        ->ArgsProduct({{1, 64}, {1, 2, 4, 8}});
  }
  add("delta_rule", delta_rule)->ArgNames({"tokens"})->ArgsProduct({{1, 4, 64}});
  for (const auto& [name, run] : kRowKernels) add(name, row_kernel, run);
}

}  // namespace
}  // namespace ternd::test

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  // The scalar set takes seconds an iteration, so it runs only where it is the one in use.
  for (const ternd::cpu::KernelSet* kernels : ternd::cpu::usable_kernels()) {
    if (kernels != &ternd::cpu::reference_kernels() || kernels == &ternd::cpu::fastest_kernels()) {
      ternd::test::register_benchmarks(kernels);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
