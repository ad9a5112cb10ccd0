#include "tests/support/full_size.h"

#include "engine/commands/bench/synthetic_model.h"
#include "tests/support/devices.h"

namespace ternd::test {

std::unique_ptr<ModelRunner> full_size_runner(std::string_view name,
                                              const std::shared_ptr<Backend>& gpu) {
  constexpr int kOwnLayers = 4;
  bench::SyntheticSpec spec = bench::parse_synthetic_spec(name);
  spec.shape.vocabulary = 1024;
  spec.shape.experts = std::min(spec.shape.experts, 16);
  const gguf::File whole = make_synthetic_model(spec, std::nullopt, INT64_MAX);
  const ModelSpec model = read_model_spec(whole);
  spec.shape.layers = kOwnLayers;
  const gguf::File part = make_synthetic_model(spec, std::nullopt, INT64_MAX);

  const auto layout = DeviceLayout::on_one_device(model.layer_count(), kTestGpu.step_tokens);
  Weights weights = load_weights(part, read_model_spec(part), {gpu}, layout, {});
  for (int layer = kOwnLayers; layer < model.layer_count(); ++layer) {
    weights.layers.push_back(WeightsByRole(weights.layers[layer % kOwnLayers]));
  }
  const MemoryOptions options{.key_type = CacheType::kTurbo3, .value_type = CacheType::kTurbo3};
  const MemoryPlan memory{.needs = memory_needs(whole, model, options, layout, true),
                          .context = 1 << 17,
                          .pages = 4096};
  return std::make_unique<ModelRunner>(Backends{gpu}, model, weights, memory.for_runner());
}

void run_blank_step(Runner& runner, Position first, int rows) {
  const RunnerLimits& limits = runner.limits();
  const std::vector<PageId> pages(limits.lead_pages + divide_up(first + rows, kPageTokens));
  const std::vector<PageId> state(limits.state_pages);
  const std::vector<PageId> tail(limits.tail_pages);
  const std::vector<Token> tokens(rows);
  const SampleRequest sample{};
  runner.submit({.segments = {{first, tokens, pages, state, {&sample, 1}, tail}}});
  runner.collect();
}

}  // namespace ternd::test
