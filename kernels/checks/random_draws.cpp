#include "kernels/checks/random_draws.h"

#include <cmath>
#include <limits>

#include "kernels/reference/sampler.h"

namespace ternd::checks {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <typename Value>
Value pick(std::mt19937& random, std::initializer_list<Value> values) {
  return values.begin()[random() % values.size()];
}

std::vector<LogitAdjustment> make_adjustments(int size, std::mt19937& random) {
  std::vector<LogitAdjustment> adjustments;
  const int stride = pick(random, {1, 7, 100, size});
  for (Token token = static_cast<Token>(random() % stride); token < size; token += stride) {
    adjustments.push_back(
        {token, pick(random, {1.0F, 1.3F, 0.5F}), pick(random, {0.0F, -1.5F, 3.0F, -kInfinity})});
  }
  return adjustments;
}

// The mask may be shorter than the row, and has full, empty, sparse and dense words.
std::vector<uint64_t> make_mask(int size, std::mt19937& random) {
  const int covered = pick(random, {size, 1 + size / 2});
  std::vector<uint64_t> words(divide_up(covered, 64));
  for (uint64_t& word : words) {
    const uint64_t bits = uint64_t{random()} << 32 | random();
    word = pick<uint64_t>(random, {0, ~uint64_t{0}, bits, uint64_t{1} << bits % 64});
  }
  const auto token = static_cast<Token>(random() % covered);
  words[token / 64] |= uint64_t{1} << token % 64;
  return words;
}

SampleRequest make_request(int size, std::mt19937& random) {
  SampleRequest request{
      .temperature = pick(random, {0.0F, 1e-44F, 1e-6F, 0.3F, 1.0F, 1.0F, 2.0F, 1e30F, kInfinity}),
      .top_k = pick(random, {0, 0, 0, 1, 2, 40, size / 2, size, size + 5}),
      .top_p = pick(random, {1.0F, 1.0F, 0.0F, 1e-3F, 0.5F, 0.9F, 0.99F}),
      .min_p = pick(random, {0.0F, 0.0F, 0.0F, 1e-4F, 0.05F, 1.0F}),
      .seed = random(),
      .position = static_cast<Position>(random() % 5000),
      .top_logprobs = pick<std::optional<int>>(random, {std::nullopt, 0, 3, kMaxTopLogprobs})};
  if (random() % 8 == 0) request.forced = static_cast<Token>(random() % size);
  return request;
}

// Those that a device compares with something that it has rounded. A mass of 1 turns its cut off.
std::vector<float*> thresholds_of(SampleRequest& request) {
  std::vector<float*> thresholds{&request.rare.top_n_sigma, &request.rare.xtc_threshold};
  for (float* mass : {&request.top_p, &request.rare.typical_p}) {
    if (*mass < 1) thresholds.push_back(mass);
  }
  return thresholds;
}

bool is_near_an_edge(std::span<const float> row, SampleRequest request) {
  constexpr float kMargin = 2e-5F;  // a sum of exponentials in F32 is good to about 1e-6
  const SampledToken wanted = reference::sample(row, request);
  for (float* threshold : thresholds_of(request)) {
    const float given = *threshold;
    for (const float factor : {1 - kMargin, 1 + kMargin}) {
      *threshold = given * factor;
      if (reference::sample(row, request) != wanted) return true;
    }
    *threshold = given;
  }
  return false;
}

}  // namespace

std::vector<float> random_logits(RowShape shape, int size, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> row(size);
  for (int i = 0; i < size; ++i) {
    const float x = normal(random);
    switch (shape) {
      case RowShape::kPeaked: row[i] = 4 * x; break;
      case RowShape::kNearlyFlat: row[i] = 0.01F * x - 30; break;
      case RowShape::kFlat: row[i] = 2.5F; break;
      case RowShape::kFewValues: row[i] = std::round(x); break;
      case RowShape::kRising: row[i] = 0.01F * static_cast<float>(i); break;
      case RowShape::kDamaged: row[i] = pick(random, {x, x, kNan, -kInfinity, -3e38F}); break;
    }
  }
  return row;
}

RandomDraw::RandomDraw(int size, int trial, std::mt19937& random)
    : request_(make_request(size, random)) {
  if (trial % 2 == 1) adjustments_ = make_adjustments(size, random);
  if (trial % 3 == 1) mask_ = make_mask(size, random);
}

// A log-probability after sampling is only as precise as the temperature, so that stays ordinary.
void RandomDraw::add_rare_samplers(std::mt19937& random) {
  request_.rare = {.top_n_sigma = pick(random, {0.0F, 0.0F, 0.7F, 3.1F}),
                   .typical_p = pick(random, {1.0F, 1.0F, 0.0F, 0.37F, 0.93F}),
                   .xtc_probability = pick(random, {0.0F, 0.5F, 1.0F}),
                   .xtc_threshold = pick(random, {0.0F, 0.0013F, 0.07F, 0.6F}),
                   .dynatemp_range = pick(random, {0.0F, 0.0F, 0.5F}),
                   .dynatemp_exponent = pick(random, {0.5F, 1.0F, 2.0F})};
  request_.temperature = pick(random, {0.8F, 1.0F, 3.0F});
  if (request_.rare.dynatemp_range == 0 && random() % 4 == 0) request_.temperature = 0;
  request_.reports_after_sampling = random() % 4 != 0;
}

SampleRequest RandomDraw::request() const {
  SampleRequest request = request_;
  request.adjustments = adjustments_;
  request.allowed = mask_;
  return request;
}

SampleRequest clear_of_edges(std::span<const float> row, SampleRequest request) {
  constexpr float kStep = 0.9997F;
  while (is_near_an_edge(row, request)) {
    for (float* threshold : thresholds_of(request)) *threshold *= kStep;
  }
  return request;
}

}  // namespace ternd::checks
