// The speed of single operations, with a thread for each processor. Weights and pages are far
// larger than any cache, as a model's are.
#include <benchmark/benchmark.h>

#include <array>
#include <numeric>
#include <string>
#include <thread>

#include "tests/kernels/device.h"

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
  std::vector<PageId> pages(kDepth / kPageTokens);
  std::iota(pages.begin(), pages.end(), 0);
  const int64_t layer_bytes = std::ssize(pages) * layout.bytes();
  const int64_t layers = divide_up(kColdBytes, layer_bytes);
  const Buffer pool = device->allocate(layers * layer_bytes);
  // 0x1111 is a small normal f16.
  std::memset(cpu::address(pool), 0x11, layers * layer_bytes);
  Batch batch;
  batch.add_run(kDepth - tokens, std::vector<Token>(tokens), pages, 0);
  device->begin_step(batch);
  const Rows queries =
      device.rows(random_floats(size_t{kHeads} * kHeadSize * tokens, 1), kHeads * kHeadSize);
  const Rows output = device.rows(tokens, queries.width);
  int64_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    device->attend(queries,
                   {pool.at(next++ % layers * layout.bytes()), layers * layout.bytes(), layout},
                   output);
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
  for (const CacheType type : {CacheType::kF16, CacheType::kQ8_0}) {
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
