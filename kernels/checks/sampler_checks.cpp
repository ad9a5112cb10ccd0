#include <cmath>
#include <limits>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/checks/random_draws.h"
#include "kernels/checks/tools.h"
#include "kernels/reference/sampler.h"

namespace ternd::checks {
namespace {

struct DrawnRows {
  int width = 0;
  Values logits;
  std::vector<SampleRequest> requests;

  std::span<const float> row(size_t index) const {
    return std::span(logits).subspan(index * width, width);
  }
  void add(std::span<const float> values, const SampleRequest& request) {
    logits.insert(logits.end(), values.begin(), values.end());
    requests.push_back(request);
  }
};

std::vector<SampledToken> sample_all(Backend& device, const DrawnRows& rows) {
  std::vector<SampledToken> results(rows.requests.size());
  device.sample(upload_rows(device, rows.logits, rows.width), rows.requests, results);
  device.finish();
  return results;
}

bool is_near(float got, float wanted) {
  return got == wanted || std::abs(got - wanted) <= 1e-5 * (2 - wanted);
}

void expect_as_scalar(Backend& device, const DrawnRows& rows) {
  const std::vector<SampledToken> results = sample_all(device, rows);
  for (size_t row = 0; row < results.size(); ++row) {
    const SampledToken& got = results[row];
    const SampledToken wanted = reference::sample(rows.row(row), rows.requests[row]);
    const std::string where =
        "row " + std::to_string(row) + " of width " + std::to_string(rows.width);
    expect(got.token == wanted.token,
           where + " drew " + std::to_string(got.token) + ", not " + std::to_string(wanted.token));
    expect(is_near(got.logprob, wanted.logprob), where + " has another log-probability");
    expect(got.top_count == wanted.top_count, where + " lists another number of tokens");
    for (int i = 0; i < wanted.top_count; ++i) {
      expect(got.top[i].token == wanted.top[i].token &&
                 is_near(got.top[i].logprob, wanted.top[i].logprob),
             where + " differs in its token of rank " + std::to_string(i));
    }
  }
}

void check_random_draws(Backend& device, int width, int trials, bool has_rare_samplers) {
  std::mt19937 random(width);
  DrawnRows rows{width};
  std::vector<RandomDraw> draws;
  draws.reserve(std::size(kRowShapes) * trials);
  for (const RowShape shape : kRowShapes) {
    const Values logits = random_logits(shape, width, random);
    for (int trial = 0; trial < trials; ++trial) {
      RandomDraw& draw = draws.emplace_back(width, trial, random);
      if (has_rare_samplers) draw.add_rare_samplers(random);
      // What is reported after sampling shows every token that a cut has moved, drawn or not.
      rows.add(logits, has_rare_samplers ? clear_of_edges(logits, draw.request()) : draw.request());
    }
  }
  expect_as_scalar(device, rows);
}

// Equal logits have equal masses on any device, so these cuts may fall exactly on a token.
void check_exact_edges(Backend& device) {
  const Values logits(300, 2.5F);
  DrawnRows rows{static_cast<int>(logits.size())};
  const auto add = [&](SampleRequest request) {
    request.temperature = 1;
    request.top_logprobs = 3;
    request.reports_after_sampling = true;
    rows.add(logits, request);
  };
  for (const float top_p : {0.5F, 0.9F, 0.99F}) add({.top_p = top_p});
  add({.top_k = 40, .top_p = 0.5F});
  add({.rare = {.typical_p = 0.5F}});
  add({.top_k = 4, .rare = {.xtc_probability = 1, .xtc_threshold = 0.25F}});
  expect_as_scalar(device, rows);
}

// The settings that clients really send, on rows where the noise decides.
DrawnRows usual_draws(int width, int positions) {
  std::mt19937 random(width);
  const Values logits = random_logits(RowShape::kPeaked, width, random);
  DrawnRows rows{width};
  for (Position position = 0; position < positions; ++position) {
    rows.add(logits, {.temperature = 1.5F, .top_k = 20, .top_p = 0.95F, .position = position});
    rows.add(logits, {.temperature = 2, .top_p = 0.9F, .position = position, .top_logprobs = 5});
    rows.add(logits, {.temperature = 3, .min_p = 0.01F, .seed = 7, .position = position});
    rows.add(logits, {.temperature = 4, .position = position});
  }
  return rows;
}

void check_rows_alone(Backend& device) {
  const DrawnRows rows = usual_draws(3001, 2);
  const std::vector<SampledToken> together = sample_all(device, rows);
  for (size_t row = 0; row < together.size(); ++row) {
    DrawnRows alone{rows.width};
    alone.add(rows.row(row), rows.requests[row]);
    expect(sample_all(device, alone)[0] == together[row], "a row's draw depends on its batch");
  }
}

void check_hopeless_rows(Backend& device) {
  constexpr int kWidth = 200;
  constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  const uint64_t mask[] = {0, 0b1100};
  DrawnRows rows{kWidth};
  for (const float logit : {-kUnbounded, kUnbounded, std::nanf(""), -0.0F}) {
    Values logits(kWidth, logit);
    if (logit == 0) logits[150] = 0;
    rows.add(logits, {.top_logprobs = 3});
    rows.add(logits, {.temperature = 1, .top_k = 5, .top_p = 0.9F, .allowed = mask});
    rows.add(logits, {.temperature = 1,
                      .rare = {.top_n_sigma = 1, .typical_p = 0.4F, .dynatemp_range = 0.5F},
                      .top_logprobs = 3,
                      .reports_after_sampling = true,
                      .allowed = mask});
  }
  expect_as_scalar(device, rows);
}

void check_logits_come_back(Backend& device) {
  const Values logits = random_values(300, 1);
  Values returned(logits.size());
  const LogitAdjustment bias[] = {{.token = 5, .offset = 9}};
  DrawnRows rows{static_cast<int>(logits.size())};
  rows.add(random_values(300, 2), {});
  rows.add(logits, {.adjustments = bias, .logits = returned});
  expect_as_scalar(device, rows);
  expect_same_bits("the model's own logits", returned, logits);
}

}  // namespace

std::vector<Check> sampler_checks() {
  const auto usual = [](int width, int positions) {
    return [=](Backend& device) { expect_as_scalar(device, usual_draws(width, positions)); };
  };
  const auto random = [](std::vector<int> widths, int trials, bool is_rare = false) {
    return [widths = std::move(widths), trials, is_rare](Backend& device) {
      for (const int width : widths) check_random_draws(device, width, trials, is_rare);
    };
  };
  return {
      {"sample_usual_settings", Depth::kStartUp, usual(1500, 1)},
      {"sample_many_positions", Depth::kQuick, usual(4099, 8)},
      {"sample_ragged_widths", Depth::kQuick, random({1, 129, 1025}, 4)},
      {"sample_rare_samplers", Depth::kQuick, random({300}, 4, true)},
      {"sample_exact_edges", Depth::kQuick, check_exact_edges},
      {"sample_hopeless_rows", Depth::kQuick, check_hopeless_rows},
      {"sample_same_alone", Depth::kQuick, check_rows_alone},
      {"sample_returns_logits", Depth::kQuick, check_logits_come_back},
      {"sample_extreme_settings", Depth::kThorough, random({3, 64, 1000, 5003}, 20)},
      {"sample_many_rare_samplers", Depth::kThorough, random({1, 3, 64, 257}, 12, true)},
      {"sample_two_tiles_a_thread", Depth::kThorough, usual(70'001, 1)},
      {"sample_full_vocabulary", Depth::kHardware, random({248'320}, 5)},
  };
}

}  // namespace ternd::checks
