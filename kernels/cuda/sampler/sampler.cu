#include "kernels/cuda/sampler/sampler.h"

#include <algorithm>
#include <cstring>

#include "kernels/cuda/sampler/ranked_row.cuh"
#include "kernels/cuda/sampler/shortlist.cuh"

namespace ternd::cuda {
namespace {

constexpr int kSummaryThreads = 256;
constexpr int kSummaryTokens = kSummaryThreads * kLaneTokens;

struct Sampling {
  const float* logits;
  const Draw* draws;
  const LogitAdjustment* adjustments;
  const uint64_t* masks;
  float* adjusted;
  Tile* own_tiles;  // of `logits`, for the rows that report log-probabilities
  Tile* adjusted_tiles;
  SampledToken* results;
  int vocabulary;
  int tiles;
  LaunchClock* clock;

  bool operator==(const Sampling&) const = default;
};

// One warp summarises a tile. Each lane has the tokens `first`, `first` + 32, ...
__device__ Tile summarize(const float (&logits)[kLaneTokens], Token first, SamplingNoise noise) {
  Rank best = 0;
  uint32_t inverted_bits = 0;
#pragma unroll
  for (int i = 0; i < kLaneTokens; ++i) {
    best = Larger()(best, rank_of(logits[i], first + i * kWarpLanes));
    inverted_bits = Larger()(inverted_bits, ~noise.bits(first + i * kWarpLanes));
  }
  best = warp_reduce(best, Larger());
  float mass = 0;
#pragma unroll
  for (const float logit : logits) mass += logit == kBanned ? 0 : expf(logit - logit_of(best));
  return {best, warp_sum(mass), ~warp_reduce(inverted_bits, Larger())};
}

__device__ bool is_allowed(const Sampling& p, const Draw& draw, Token token) {
  if (draw.mask_words == 0) return true;
  return token / 64 < draw.mask_words &&
         (p.masks[draw.first_mask_word + token / 64] >> token % 64 & 1) != 0;
}

__global__ void __launch_bounds__(kSummaryThreads)
    summarize_tiles(const __grid_constant__ Sampling p) {
  TERND_SHARED(float[kSummaryTokens], values);
  const LaunchScope scope(p.clock);
  const int64_t row = blockIdx.y;
  const Draw draw = p.draws[row];
  const Token start = static_cast<int>(blockIdx.x) * kSummaryTokens;
  const Token first = start + warp_index() * kTileTokens + lane_index();
  const bool writes_tile = lane_index() == 0 && first < p.vocabulary;
  const int64_t tile = row * p.tiles + first / kTileTokens;

  float logits[kLaneTokens];
#pragma unroll
  for (int i = 0; i < kLaneTokens; ++i) {
    const Token token = first + i * kWarpLanes;
    logits[i] = token < p.vocabulary ? sanitize(p.logits[row * p.vocabulary + token]) : kBanned;
    values[token - start] = logits[i];
  }
  if (draw.top_logprobs >= 0 && !draw.reports_shortlist) {
    const Tile own = summarize(logits, first, draw.noise);
    if (writes_tile) p.own_tiles[tile] = own;
  }
  if (draw.forced >= 0) return;

  __syncthreads();
  for (int i = thread_index(); i < draw.adjustments; i += kSummaryThreads) {
    const LogitAdjustment change = p.adjustments[draw.first_adjustment + i];
    if (change.token < start || change.token - start >= kSummaryTokens) continue;
    float& logit = values[change.token - start];
    logit =
        (logit > 0 ? logit / change.repeat_penalty : logit * change.repeat_penalty) + change.offset;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kLaneTokens; ++i) {
    const Token token = first + i * kWarpLanes;
    logits[i] = is_allowed(p, draw, token) ? sanitize(values[token - start]) : kBanned;
    if (token < p.vocabulary) p.adjusted[row * p.vocabulary + token] = logits[i];
  }
  const Tile adjusted = summarize(logits, first, draw.noise);
  if (writes_tile) p.adjusted_tiles[tile] = adjusted;
}

// The rank from `floor` up to `leader` with the best score. Most GPUs are slow at double precision,
// so SamplingNoise::bits_bound, in single precision and with slack, first rules out the tiles and
// tokens that cannot beat the leader.
__device__ Rank draw_above(const RankedRow& row, const Draw& draw, float temperature, Rank floor,
                           Rank leader) {
  const float peak = logit_of(leader);
  Wide best = gumbel(draw.noise.bits(token_of(leader)));
  Rank winner = leader;
  const auto bar = static_cast<float>(best);
  const auto may_win = [&](Rank rank, uint32_t bits) {
    const float gap = (logit_of(rank) / 2 - peak / 2) / temperature * 2;
    return static_cast<float>(bits) <= expf(gap - bar) * 0x1.1p32F;
  };
  row.for_each_rank(
      floor, [&](const Tile& tile) { return may_win(tile.best, tile.least_bits); },
      [&](Rank rank) {
        const uint32_t bits = draw.noise.bits(token_of(rank));
        if (rank > leader || !may_win(rank, bits)) return;
        const Wide score = tempered_gap(logit_of(rank), peak, temperature) + gumbel(bits);
        if (score > best || (score == best && token_of(rank) < token_of(winner))) {
          best = score;
          winner = rank;
        }
      });
  const bool has_best = best == block_reduce<kRowThreads>(best, row.shared.scores, Larger());
  // With its halves swapped, the largest rank is that of the lowest token.
  const auto swap_halves = [](Rank rank) { return rank << 32 | rank >> 32; };
  return swap_halves(
      block_reduce<kRowThreads>(has_best ? swap_halves(winner) : 0, row.shared.ranks, Larger()));
}

// What top-n-sigma and top-k leave.
__device__ Rank floor_of_top(const RankedRow& row, const Draw& draw, Rank leader) {
  const Rank floor = draw.top_k > 0 ? row.top(draw.top_k) : kLowestRank;
  const float sigmas = draw.rare.top_n_sigma;
  return sigmas > 0 ? Larger()(floor, row.floor_of_sigmas(logit_of(leader), sigmas)) : floor;
}

__device__ Rank floor_of_min_p(const Draw& draw, Rank leader) {
  return least_rank(sanitize(logit_of(leader) + draw.log_min_p));
}

// The steps of cpu::Sampler::choose, which says why the nucleus needs no sorting.
__device__ Token choose(const RankedRow& row, const Draw& draw) {
  const Rank leader = row.first();
  if (leader < kLowestRank) return draw.lowest_allowed;
  if (!(draw.temperature > 0 && draw.top_p > 0)) return token_of(leader);

  const float peak = logit_of(leader);
  Rank floor = floor_of_top(row, draw, leader);
  const bool has_nucleus = draw.top_p < 1;
  const float whole = has_nucleus ? row.mass(floor, peak) : 0;
  floor = Larger()(floor, floor_of_min_p(draw, leader));
  while (true) {
    const Rank winner = draw_above(row, draw, draw.temperature, floor, leader);
    floor = winner + 1;
    if (!has_nucleus || winner == leader ||
        is_below_share(row.mass(floor, peak), draw.top_p, whole)) {
      return token_of(winner);
    }
  }
}

// Writes the ranks that `for_each` visits to the result, in order.
template <typename ForEach, typename Logprob>
__device__ void report_top(ForEach for_each, Logprob logprob, SampledToken& result) {
  TERND_SHARED(Rank[kMaxTopLogprobs], top);
  TERND_SHARED(int, found);
  if (thread_index() == 0) found = 0;
  __syncthreads();
  for_each([&](Rank rank) { top[atomicAdd(&found, 1)] = rank; });
  __syncthreads();
  if (thread_index() < found) {
    const Rank own = top[thread_index()];
    int place = 0;
    for (int i = 0; i < found; ++i) place += top[i] > own ? 1 : 0;
    result.top[place] = {token_of(own), logprob(logit_of(own))};
  }
  if (thread_index() == 0) result.top_count = found;
}

__device__ void report_logprobs(const RankedRow& row, Token token, int top_count,
                                SampledToken& result) {
  const float peak = logit_of(row.first());
  const float log_mass = logf(row.mass(kLowestRank, peak));
  const auto logprob = [&](float logit) {
    return logit == kBanned ? kBanned : logit - peak - log_mass;
  };
  if (thread_index() == 0) result.logprob = logprob(sanitize(row.logits[token]));
  if (top_count == 0) return;
  report_top([&](auto visit) { row.for_each_rank(row.top(top_count), visit); }, logprob, result);
}

__device__ void report_shortlist(Shortlist list, float temperature, Rank winner, int top_count,
                                 SampledToken& result) {
  const float peak = logit_of(list.leader);
  const float log_mass =
      logf(list.sum([&](Rank rank) { return expf(list.gap(rank) / temperature); }));
  const auto logprob = [&](float logit) { return (logit - peak) / temperature - log_mass; };
  if (thread_index() == 0) result.logprob = logprob(logit_of(winner));
  if (top_count == 0) return;
  const auto for_each = [&](auto visit) { list.for_each(visit); };
  list.floor = Larger()(list.floor, list.row.select(top_count, for_each));
  report_top(for_each, logprob, result);
}

__device__ Token choose_from_shortlist(const RankedRow& row, const Draw& draw,
                                       SampledToken& result) {
  const Rank leader = row.first();
  if (leader < kLowestRank) {
    if (thread_index() == 0 && draw.reports_shortlist && draw.top_logprobs > 0) {
      result.top[0].token = draw.lowest_allowed;
      result.top_count = 1;
    }
    return draw.lowest_allowed;
  }
  const RareSamplers& rare = draw.rare;
  Shortlist list{row, leader, floor_of_top(row, draw, leader)};
  if (rare.typical_p < 1) list.keep_typical(rare.typical_p);
  if (draw.top_p < 1) list.keep_top_p(draw.top_p);
  list.floor = Larger()(list.floor, floor_of_min_p(draw, list.leader));
  if (draw.excludes_top_choices) list.exclude_top_choices(rare.xtc_threshold);

  float temperature = draw.temperature;
  if (rare.dynatemp_range > 0) {
    temperature =
        list.dynamic_temperature(temperature, rare.dynatemp_range, rare.dynatemp_exponent);
  }
  if (!(temperature > 0)) {
    list.floor = list.leader;
    temperature = 1;
  }
  const Rank winner = draw_above(row, draw, temperature, list.floor, list.leader);
  if (draw.reports_shortlist)
    report_shortlist(list, temperature, winner, draw.top_logprobs, result);
  return token_of(winner);
}

__global__ void __launch_bounds__(kRowThreads, 1)
    choose_tokens(const __grid_constant__ Sampling p) {
  TERND_SHARED(RowShared, shared);
  const LaunchScope scope(p.clock);
  const int64_t row = blockIdx.x;
  const Draw draw = p.draws[row];
  const auto ranked = [&](const float* logits, const Tile* tiles) {
    return RankedRow{logits + row * p.vocabulary, tiles + row * p.tiles, p.vocabulary, shared};
  };
  Token token = draw.forced;
  if (token < 0) {
    const RankedRow adjusted = ranked(p.adjusted, p.adjusted_tiles);
    token = draw.needs_shortlist ? choose_from_shortlist(adjusted, draw, p.results[row])
                                 : choose(adjusted, draw);
  }
  if (thread_index() == 0) p.results[row].token = token;
  if (draw.top_logprobs >= 0 && !draw.reports_shortlist) {
    report_logprobs(ranked(p.logits, p.own_tiles), token, draw.top_logprobs, p.results[row]);
  }
}

}  // namespace

void Sampler::sample(Rows logits, std::span<const SampleRequest> requests,
                     std::span<SampledToken> results) {
  if (logits.count == 0) return;
  lists_.clear();
  for (int row = 0; row < logits.count; ++row) {
    lists_.add(requests[row], logits.width);
    const std::span<float> copy = requests[row].logits;
    if (copy.empty()) continue;
    stream_.download(address(logits.slice(row, 1)), std::as_writable_bytes(copy));
  }

  // The kernel writes only the fields that were asked for.
  auto* received = reinterpret_cast<SampledToken*>(stream_.receive(
      static_cast<int64_t>(results.size_bytes()), [results](const std::byte* bytes) {
        std::memcpy(results.data(), bytes, results.size_bytes());
      }));
  std::uninitialized_fill_n(received, logits.count, SampledToken{});

  const int tiles = divide_up(logits.width, kTileTokens);
  const int64_t all_tiles = int64_t{logits.count} * tiles;
  auto* memory = reinterpret_cast<Tile*>(
      stream_.scratch(2 * all_tiles * int64_t{sizeof(Tile)} + logits.bytes()));
  const Sampling sampling{.logits = address(logits),
                          .draws = stream_.stage<Draw>(lists_.draws),
                          .adjustments = stream_.stage<LogitAdjustment>(lists_.adjustments),
                          .masks = stream_.stage<uint64_t>(lists_.masks),
                          .adjusted = reinterpret_cast<float*>(memory + 2 * all_tiles),
                          .own_tiles = memory,
                          .adjusted_tiles = memory + all_tiles,
                          .results = received,
                          .vocabulary = logits.width,
                          .tiles = tiles};
  launch(stream_, summarize_tiles,
         {.blocks = {divide_up(logits.width, kSummaryTokens), logits.count},
          .threads = kSummaryThreads},
         sampling);
  launch(stream_, choose_tokens, {.blocks = {logits.count}, .threads = kRowThreads}, sampling);
}

}  // namespace ternd::cuda
