#include "kernels/vulkan/sampler.h"

#include <cstddef>

namespace ternd::vulkan {
namespace {

constexpr int kSamplingThreads = 256;  // one for each value of a rank's digit
constexpr int64_t kSummaryBytes = 16;

// The shaders declare these again.
static_assert(sizeof(gpu::Draw) == 80 && offsetof(gpu::Draw, needs_shortlist) == 52);
static_assert(sizeof(LogitAdjustment) == 12 && sizeof(SampledToken) == 12 + 8 * kMaxTopLogprobs);

}  // namespace

void Sampler::sample(Rows logits, std::span<const SampleRequest> requests,
                     std::span<SampledToken> results) {
  lists_.clear();
  for (int row = 0; row < logits.count; ++row) {
    lists_.add(requests[row], logits.width);
    const std::span<float> copy = requests[row].logits;
    if (!copy.empty()) stream_.download(logits.slice(row, 1).buffer, std::as_writable_bytes(copy));
  }
  // The shader writes only the fields that were asked for.
  std::ranges::fill(results, SampledToken{});

  const int tiles = divide_up(logits.width, shader::kLogitTile);
  const int64_t summary_bytes = int64_t{logits.count} * tiles * kSummaryBytes;
  const Address scratch = stream_.scratch(2 * summary_bytes + logits.bytes());
  const shader::Sampling sampling{.logits = address(logits),
                                  .draws = stream_.stage(lists_.draws),
                                  .adjustments = stream_.stage(lists_.adjustments),
                                  .masks = stream_.stage(lists_.masks),
                                  .adjusted = scratch + 2 * summary_bytes,
                                  .own_tiles = scratch,
                                  .adjusted_tiles = scratch + summary_bytes,
                                  .results = stream_.receive(std::as_writable_bytes(results)),
                                  .vocabulary = logits.width,
                                  .tiles = tiles};
  stream_.launch({kSummarizeLogitsShader, kSamplingThreads},
                 {divide_up(tiles, shader::kSummaryTiles), logits.count}, sampling);
  stream_.launch({kChooseTokensShader, kSamplingThreads}, {1, logits.count}, sampling);
}

}  // namespace ternd::vulkan
