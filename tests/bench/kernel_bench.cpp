// The speed of single operations, with a thread for each processor. Weights and pages are far
// larger than any cache, as a model's are.
#include <benchmark/benchmark.h>

#include <array>
#include <string>
#include <thread>

#include "tests/kernels/sequence_cache.h"

namespace ternd::test {
namespace {

constexpr int64_t kColdBytes = 256 << 20;

Device make_device() {
  return {cpu::fastest_kernels(), static_cast<int>(std::thread::hardware_concurrency())};
}

void report(benchmark::State& state, int64_t bytes, int64_t multiply_adds) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["B"] = {static_cast<double>(bytes), kRate};
  state.counters["MAC"] = {static_cast<double>(multiply_adds), kRate};
}

void product(benchmark::State& state, WeightType type) {
  constexpr int kSize = 4096;
  const auto tokens = static_cast<int>(state.range(0));
  const Device device = make_device();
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

void attention(benchmark::State& state, CacheType type) {
  constexpr int kDepth = 4096;
  constexpr int kHeads = 32;
  constexpr int kHeadSize = 128;
  const auto tokens = static_cast<int>(state.range(0));
  const KvLayout layout{kHeads / static_cast<int>(state.range(1)), kHeadSize, type, type};
  const Device device = make_device();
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
    device->attend(queries, cache, output);
  }
  report(state, layer_bytes, int64_t{2} * kDepth * queries.width * tokens);
}

void register_benchmarks() {
  for (const WeightFormat& format : kWeightFormats) {
    benchmark::RegisterBenchmark(("product/" + std::string(format.name)).c_str(), product,
                                 format.type)
        ->ArgNames({"tokens"})
        ->ArgsProduct({{1, 2, 3, 4, 8, 16, 128}})
        ->UseRealTime();
  }
  for (const CacheType type : kCacheTypes) {
    benchmark::RegisterBenchmark(("attention/" + std::string(cache_type_name(type))).c_str(),
                                 attention, type)
        ->ArgNames({"tokens", "group"})
        ->ArgsProduct({{1, 64}, {1, 2, 4, 8}})
        ->UseRealTime();
  }
}

}  // namespace
}  // namespace ternd::test

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  ternd::test::register_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
