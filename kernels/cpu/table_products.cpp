#include "kernels/cpu/table_products.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace ternd::cpu {
namespace {

// In a shorter band, making the tables takes most of what they save.
constexpr int kFewestBandPanels = 24;

// With this many tasks for each thread, the threads finish at about the same time.
constexpr int kTasksPerThread = 4;

// Unpacking a band's weights takes as long as looking them up for this many tokens.
constexpr int kUnpackingTokens = 3;

constexpr int kMostGroups = kMaxProductTokens / kTableTokens;
constexpr int64_t kBandSums = int64_t{kMostGroups} * kMostBandPanels * kTableSums;

}  // namespace

bool TableProducts::is_quicker(const Matrix& matrix, int tokens) const {
  if (tokens < kTableTokens / 2 || matrix.is_compact) return false;
  const int groups = divide_up(tokens, kTableTokens);
  const int most_tasks = panel_count(matrix) / kFewestBandPanels * std::min(groups, kMostGroups);
  const float speedup = kernels_.matrix(matrix.type).tables.speedup;
  return most_tasks >= pool_.threads() &&
         speedup * static_cast<float>(tokens) >
             static_cast<float>(groups * kTableTokens + kUnpackingTokens);
}

void TableProducts::multiply(const ProductInput& input, std::span<const Product> products) {
  matrices_.clear();
  for (const Product& product : products) matrices_.push_back(product.matrix);
  run(input, products, nullptr);
}

void TableProducts::multiply_gated(const ProductInput& input, const Matrix& gate, const Matrix& up,
                                   Gating gating, Rows output) {
  matrices_ = {gate, up};
  run(input, std::array{Product{gate, output}}, kernels_.gate(gating));
}

void TableProducts::run(const ProductInput& input, std::span<const Product> products,
                        KernelSet::Gate gate) {
  const int64_t workspace_bytes = kernels_.matrix(matrices_[0].type).tables.workspace_bytes;
  const auto thread_bytes = round_up<int64_t>(2 * kBandSums * sizeof(float) + workspace_bytes, 64);
  auto* memory = thread_memory_.reserve<std::byte>(thread_bytes * pool_.threads());
  activations_.for_each_group(input, matrices_, kTableTokens, [&](int first, TokenGroup group) {
    plan_tasks(products, group.count);
    pool_.for_each(static_cast<int>(tasks_.size()), [&](int index, int thread) {
      const Task& task = tasks_[index];
      auto* sums = reinterpret_cast<float*>(memory + thread * thread_bytes);
      float* ups = sums + kBandSums;
      auto* workspace = reinterpret_cast<std::byte*>(ups + kBandSums);
      compute(task.matrix, task, sums, workspace);
      if (gate != nullptr) {
        compute(1, task, ups, workspace);
        const int tiles = divide_up(task.tokens.count, kTableTokens) * task.panels.size();
        gate(sums, ups, tiles * kTableSums);
      }
      for (int token = 0; token < task.tokens.count; token += kTableTokens) {
        const TokenGroup rows{first + task.tokens.first + token,
                              std::min(kTableTokens, task.tokens.count - token)};
        for (int panel = task.panels.first; panel < task.panels.end; ++panel, sums += kTableSums) {
          write_sums(sums, panel, rows, products[task.matrix]);
        }
      }
    });
  });
}

// Tokens are divided before bands are shortened, which would add work. Each matrix's tasks are
// equal and, where its height allows, a multiple of the threads.
void TableProducts::plan_tasks(std::span<const Product> products, int tokens) {
  tasks_.clear();
  const int groups = divide_up(tokens, kTableTokens);
  const int threads = pool_.threads();
  for (int matrix = 0; matrix < std::ssize(products); ++matrix) {
    const int panels = panel_count(products[matrix].matrix);
    const int fewest_bands = divide_up(panels, kMostBandPanels);
    const int slices = std::min(divide_up(kTasksPerThread * threads, fewest_bands), groups);
    const int even_bands = round_up(fewest_bands, threads / std::gcd(threads, slices));
    const int bands = std::max(fewest_bands, std::min(even_bands, panels / kFewestBandPanels));
    for (int band = 0; band < bands; ++band) {
      for (int slice = 0; slice < slices; ++slice) {
        const int first = groups * slice / slices * kTableTokens;
        const int end = std::min(groups * (slice + 1) / slices * kTableTokens, tokens);
        tasks_.push_back(
            {matrix, {panels * band / bands, panels * (band + 1) / bands}, {first, end - first}});
      }
    }
  }
}

void TableProducts::compute(int matrix, const Task& task, float* sums, std::byte* workspace) const {
  const Matrix& weights = matrices_[matrix];
  kernels_.matrix(weights.type)
      .tables.multiply(
          {.first_panel = address(weights.buffer) + task.panels.first * panel_bytes(weights),
           .panels = task.panels.size(),
           .columns = weights.columns,
           .activations = activations_.prepared(matrix, task.tokens.first),
           .tokens = task.tokens.count,
           .sums = sums,
           .workspace = workspace});
}

}  // namespace ternd::cpu
