#include "engine/model/calibration/layer_fit.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <span>

#include "kernels/key_bias_angles.h"
#include "kernels/turbo_format.h"

namespace ternd {
namespace {

using turbo::kSinkTokens;

// Turning the bias once a page, not once a token, may add this share to the energy of a layer's
// keys.
constexpr double kInexactShare = 0.02;

// A channel that is quiet in the sample may be loud elsewhere, so none is scaled further than this
// from the head's typical one.
constexpr double kLargestScale = 32;

struct Moments {
  std::vector<double> means;
  std::vector<double> squares;  // the means of the squared values

  double variance(int k) const { return std::max(squares[k] - means[k] * means[k], 0.0); }
};

// Skips the first tokens, which are unlike the others and are kept precisely anyway.
Moments column_moments(std::span<const float> rows, int tokens) {
  const size_t width = rows.size() / tokens;
  Moments moments{std::vector<double>(width), std::vector<double>(width)};
  const double weight = 1.0 / (tokens - kSinkTokens);
  for (int token = kSinkTokens; token < tokens; ++token) {
    for (size_t k = 0; k < width; ++k) {
      const double value = rows[token * width + k];
      moments.means[k] += weight * value;
      moments.squares[k] += weight * value * value;
    }
  }
  return moments;
}

// Gives both values of a pair their average energy, since RoPE moves energy between them.
void pool_pairs(std::span<double> head, const RopePairs& pairs) {
  for (int pair = 0; pair < pairs.count; ++pair) {
    head[pairs.real(pair)] = head[pairs.imaginary(pair)] =
        (head[pairs.real(pair)] + head[pairs.imaginary(pair)]) / 2;
  }
}

// A score's noise goes with |query * scales| |key / scales|, which is least where each scale is
// sqrt(key's deviation / query's). Returns the squared length of a scaled key.
double equalise(std::span<const double> key_energy, std::span<const double> query_energy,
                std::span<float> scales) {
  constexpr double kTiny = 1e-20;
  const size_t size = scales.size();
  std::vector<double> logs(size);
  for (size_t k = 0; k < size; ++k) {
    logs[k] = std::log((key_energy[k] + kTiny) / (query_energy[k] + kTiny)) / 4;
  }
  const double typical = std::accumulate(logs.begin(), logs.end(), 0.0) / static_cast<double>(size);
  double energy = kTiny;
  for (size_t k = 0; k < size; ++k) {
    const double scale = std::clamp(std::exp(logs[k] - typical), 1 / kLargestScale, kLargestScale);
    scales[k] = static_cast<float>(scale);
    energy += key_energy[k] / (scale * scale);
  }
  return energy;
}

// How much of a pair's bias survives averaging over the turns of one page; it may be negative.
double page_average(const LayerSample& sample, int pair) {
  const float* second_token = &sample.angles[2 * sample.pairs.count];
  const double frequency = std::atan2(second_token[sample.pairs.count + pair], second_token[pair]);
  double sum = 0;
  for (int slot = 0; slot < kPageTokens; ++slot) sum += std::cos((slot - kMiddleSlot) * frequency);
  return sum / kPageTokens;
}

// A pair whose bias is turned for each token costs time in every score. So this narrows the range
// of such pairs from whichever end loses less, until the losses reach kInexactShare.
void choose_exact_pairs(std::span<const double> losses, LayerFit& fit) {
  constexpr int kStep = KeyBias::kPairMultiple;
  int& first = fit.first_exact_pair;
  int& end = fit.end_exact_pair;
  end = static_cast<int>(losses.size());
  for (double lost = 0; first < end;) {
    const auto loss_from = [&](int pair) {
      return std::accumulate(losses.begin() + pair, losses.begin() + pair + kStep, 0.0);
    };
    const bool drops_first = loss_from(first) < loss_from(end - kStep);
    lost += loss_from(drops_first ? first : end - kStep);
    if (lost > kInexactShare) break;
    if (drops_first) {
      first += kStep;
    } else {
      end -= kStep;
    }
  }
}

}  // namespace

LayerFit fit_layer(const LayerSample& sample) {
  const int size = sample.head_size;
  const RopePairs& pairs = sample.pairs;
  const Moments queries = column_moments(sample.queries, sample.tokens);
  const Moments keys = column_moments(sample.keys, sample.tokens);
  const Moments values = column_moments(sample.values, sample.tokens);
  LayerFit fit{.key_means = {keys.means.begin(), keys.means.end()},
               .key_scales = std::vector<float>(keys.means.size()),
               .value_scales = std::vector<float>(values.means.size())};

  std::vector<double> averages(pairs.count);
  for (int pair = 0; pair < pairs.count; ++pair) averages[pair] = page_average(sample, pair);
  std::vector<double> losses(round_up(pairs.count, KeyBias::kPairMultiple));
  for (int head = 0; head < sample.kv_heads; ++head) {
    const int first = head * size;
    std::vector<double> key_energy(size);
    std::vector<double> query_energy(size);
    for (int k = 0; k < size; ++k) {
      key_energy[k] = keys.variance(first + k);
      for (int member = 0; member < sample.group; ++member) {
        query_energy[k] += queries.squares[first * sample.group + member * size + k];
      }
    }
    pool_pairs(key_energy, pairs);
    pool_pairs(query_energy, pairs);
    const double energy =
        equalise(key_energy, query_energy, std::span(fit.key_scales).subspan(first, size));
    // Whatever reads the values is taken to weigh their channels alike.
    equalise(std::span(values.squares).subspan(first, size), std::vector<double>(size, 1),
             std::span(fit.value_scales).subspan(first, size));
    for (int pair = 0; pair < pairs.count; ++pair) {
      const int real = first + pairs.real(pair);
      const std::complex<double> mean(keys.means[real], keys.means[first + pairs.imaginary(pair)]);
      losses[pair] += std::norm(mean / double{fit.key_scales[real]}) *
                      (1 - averages[pair] * averages[pair]) / energy / sample.kv_heads;
    }
  }
  choose_exact_pairs(losses, fit);

  const float magnitude = pairs.count > 0 ? sample.angles.front() : 1;  // the cosine at position 0
  for (int pair = 0; pair < pairs.count; ++pair) {
    const bool is_exact = pair >= fit.first_exact_pair && pair < fit.end_exact_pair;
    const float factor = is_exact ? magnitude : magnitude * static_cast<float>(averages[pair]);
    for (int head = 0; head < sample.kv_heads; ++head) {
      fit.key_means[head * size + pairs.real(pair)] *= factor;
      fit.key_means[head * size + pairs.imaginary(pair)] *= factor;
    }
  }
  return fit;
}

}  // namespace ternd
