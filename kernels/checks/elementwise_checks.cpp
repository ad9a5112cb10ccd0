#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/checks/check.h"
#include "kernels/checks/tools.h"

namespace ternd::checks {
namespace {

constexpr float kRounding = 2e-6F;

// The CPU's back end shares these operations with the scalar one, so they are compared with
// their formulas.
void check_angles(Backend& device, bool has_axes) {
  constexpr int kPairs = 48;
  constexpr float kMagnitude = 1.25F;
  Values frequencies(kPairs);
  for (int pair = 0; pair < kPairs; ++pair)
    frequencies[pair] = std::pow(1e7F, -1.0F * pair / kPairs);
  const Token tokens[2] = {};
  const std::vector<PageId> pages(1 << 14);
  Batch batch;
  for (const Position first : {0, 4095, 1'000'000}) batch.add_run(first, tokens, pages, 0);
  RopeFrequencies rope{upload_values(device, frequencies), {}, kMagnitude};
  Values axes(kPairs);
  if (has_axes) {
    for (int pair = 0; pair < kPairs; ++pair) axes[pair] = static_cast<float>(pair % 3);
    rope.axes = upload_values(device, axes);
    for (RopePosition& at : batch.rope_positions) at = {at[0] / 2, at[1] / 3 + 7, at[2] + 100};
  }
  const Rows angles = allocate_rows(device, 6, 2 * kPairs);
  device.begin_step(batch);
  device.compute_angles(rope, angles);

  Values wanted;
  for (const RopePosition& position : batch.rope_positions) {
    for (int k = 0; k < 2 * kPairs; ++k) {
      const int pair = k % kPairs;
      const double angle = position[static_cast<int>(axes[pair])] * double{frequencies[pair]};
      wanted.push_back(
          static_cast<float>(kMagnitude * (k < kPairs ? std::cos(angle) : std::sin(angle))));
    }
  }
  expect_close("angles", download_rows(device, angles), wanted, kRounding);
}

// A part with a norm, one without, and zeros with a norm.
void check_concatenate(Backend& device) {
  constexpr int kRows = 3;
  constexpr float kEpsilon = 1e-6F;
  const Values loud = random_values(kRows * 700, 1, 50);
  const Values weights = random_values(700, 2);
  const Values plain = random_values(kRows * 33, 3);
  const ProductInput parts[] = {
      {upload_rows(device, loud, 700), Norm{upload_values(device, weights), kEpsilon}},
      {upload_rows(device, plain, 33)},
      {upload_rows(device, Values(kRows * 16), 16),
       Norm{upload_values(device, Values(16, 1)), kEpsilon}}};
  const Rows output = allocate_rows(device, kRows, 700 + 33 + 16);
  device.concatenate(parts, output);

  Values wanted;
  for (int row = 0; row < kRows; ++row) {
    const std::span values = std::span(loud).subspan(row * 700, 700);
    double squares = 0;
    for (const double value : values) squares += value * value;
    for (int k = 0; k < 700; ++k) {
      wanted.push_back(
          static_cast<float>(weights[k] * values[k] / std::sqrt(squares / 700 + kEpsilon)));
    }
    std::copy_n(&plain[row * 33], 33, std::back_inserter(wanted));
    wanted.resize(wanted.size() + 16);
  }
  expect_close("concatenate", download_rows(device, output), wanted, kRounding);
}

void check_add_rows(Backend& device) {
  constexpr int kRows = 3;
  constexpr int kWidth = 1301;
  constexpr float kEpsilon = 1e-2F;
  constexpr float kScale = 0.75F;
  const Values terms[] = {random_values(kRows * kWidth, 1), random_values(kRows * kWidth, 2, 50)};
  const Values weights = random_values(kWidth, 3);
  const Norm norm{upload_values(device, weights), kEpsilon};
  // Each case says which of its parts have the norm.
  for (const std::vector<bool>& has_norms :
       {std::vector<bool>{}, {false}, {true}, {false, true}, {true, true}}) {
    const Rows output = upload_rows(device, terms[0], kWidth);
    std::vector<ProductInput> parts;
    Values wanted(terms[0].size());
    for (const bool has_norm : has_norms) {
      const Values& term = terms[parts.size()];
      for (size_t first = 0; first < term.size(); first += kWidth) {
        const auto row = std::span(term).subspan(first, kWidth);
        const double root = std::sqrt(
            std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / kWidth + kEpsilon);
        for (int k = 0; k < kWidth; ++k) {
          wanted[first + k] +=
              static_cast<float>(kScale * row[k] * (has_norm ? weights[k] / root : 1));
        }
      }
      parts.push_back({parts.empty() ? output : upload_rows(device, term, kWidth),
                       has_norm ? std::optional(norm) : std::nullopt});
    }
    device.add_rows(parts, kScale, output);
    expect_close("add_rows", download_rows(device, output), wanted, kRounding);
  }
}

double apply_formula(std::optional<Activation> activation, double x) {
  if (!activation) return x;
  if (activation == Activation::kTanh) return std::tanh(x);
  if (activation == Activation::kGelu) return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void check_map_values(Backend& device) {
  constexpr int kRows = 2;
  constexpr int kWidth = 2101;
  constexpr int kFactorWidth = kWidth + 50;
  Values values = random_values(kRows * kWidth, 1, 12);
  values[0] = 1e4F;
  values[1] = -1e4F;
  const Values factors = random_values(kRows * kFactorWidth, 2);
  const Rows factor_rows = upload_rows(device, factors, kFactorWidth);
  for (const ValueMap& map :
       {ValueMap{.lowest = -2, .highest = 3},
        ValueMap{.activation = Activation::kTanh, .input_scale = 1.0F / 30, .scale = 30},
        ValueMap{.highest = 9, .activation = Activation::kGelu, .input_scale = 0.5F},
        ValueMap{.highest = 9,
        .activation = Activation::kGeluTanh,
        .factors = factor_rows,
        .first_factor = 33},
        ValueMap{.lowest = -9, .highest = 9, .factors = factor_rows, .scale = -2}}) {
    Values wanted;
    for (int i = 0; i < kRows * kWidth; ++i) {
      const double x = std::clamp(values[i] * map.input_scale, map.lowest, map.highest);
      const float factor =
          map.factors ? factors[i / kWidth * kFactorWidth + map.first_factor + i % kWidth] : 1;
      wanted.push_back(static_cast<float>(map.scale * apply_formula(map.activation, x) * factor));
    }
    const Rows rows = upload_rows(device, values, kWidth);
    device.map_values(rows, map, rows);
    expect_close("map_values", download_rows(device, rows), wanted, 5 * kRounding);
  }
}

// The last row of a run of four, and all of a run of three.
void check_gather(Backend& device) {
  constexpr int kWidth = 300;
  const Token tokens[4] = {};
  const PageId pages[1] = {};
  Batch batch;
  batch.add_run(0, tokens, pages, 1);
  batch.add_run(9, std::span(tokens).first(3), pages, 3);
  const Values values = random_values(7 * kWidth, 1);
  const Rows from = upload_rows(device, values, kWidth);
  const Rows to = allocate_rows(device, 4, kWidth);
  device.begin_step(batch);
  device.gather_output_rows(from, to);
  expect_same_bits("gather", download_rows(device, to), std::span(values).last(4 * kWidth));
}

// The same operations on new indices, addresses and values, which is when a device replays a graph.
Values repeated_steps(Backend& backend) {
  constexpr int kWidth = 32;
  constexpr int kSteps = 5;
  const Token tokens[kSteps] = {};
  const PageId pages[1] = {};
  const Rows from = upload_rows(backend, random_values(kSteps * kWidth, 1), kWidth);
  const Rows row = allocate_rows(backend, 1, kWidth);
  const Rows other = allocate_rows(backend, 1, kWidth);
  const Rows kept = allocate_rows(backend, kSteps, kWidth);
  const Buffer in_ram = backend.allocate_host(kept.bytes());
  for (int step = 0; step < kSteps; ++step) {
    Batch batch;
    batch.add_run(0, tokens, pages, 0);
    batch.output_rows = {kSteps - 1 - step};
    backend.begin_step(batch);
    backend.gather_output_rows(from, row);
    // The last steps have other parameters too, which a graph takes in place.
    const Norm norm{from.slice(std::max(step, 2), 1).buffer, 1e-6F};
    for (int turn = 0; turn < 2; ++turn) {
      backend.concatenate(std::array{ProductInput{row, norm}}, other);
      backend.concatenate(std::array{ProductInput{other}}, row);
    }
    backend.copy(row.buffer, in_ram.at(step * row.bytes()), row.bytes());
    backend.finish();
  }
  backend.copy(in_ram, kept.buffer, kept.bytes());
  return download_rows(backend, kept);
}

// One step has more copies than fit in a launch, of many sizes. Some read or overwrite what an
// earlier one wrote or read.
Values many_copies(Backend& backend) {
  constexpr int kWidth = 20000;
  const Rows rows = upload_rows(backend, random_values(4 * kWidth, 1), kWidth);
  backend.concatenate(std::array{ProductInput{rows.slice(0, 1)}}, rows.slice(1, 1));
  const auto copy = [&](int64_t from, int64_t to, int64_t floats) {
    backend.copy(rows.buffer.at(4 * from), rows.buffer.at(4 * to), 4 * floats);
  };
  for (int i = 0; i < 40; ++i) copy(50 * i, 2 * kWidth + 41 * i, i);
  copy(2 * kWidth, 3 * kWidth, kWidth);
  copy(kWidth, 2 * kWidth + 7, 900);
  copy(5, 2 * kWidth + 800, 300);
  return download_rows(backend, rows);
}

// Copies before a step and within one, to and from places whose offsets differ from those of other
// rows only above their 32nd bit.
void check_far_copies(Backend& device) {
  constexpr int kWidth = 300;
  const Values near_values = random_values(2 * kWidth, 1);
  const Values far_values = random_values(2 * kWidth, 2);
  const Rows from = upload_rows(device, far_values, kWidth);
  const Rows back = allocate_rows(device, 2, kWidth);
  const Rows other_row = upload_rows(device, Values(kWidth), kWidth);
  const Rows near{device.allocate(kFarBytes + from.bytes()), 2, kWidth};
  const Rows far{near.buffer.at(kFarBytes), 2, kWidth};
  device.upload(near.buffer, near_values);
  const auto copy_row = [&](int row) {
    device.copy(from.slice(row, 1).buffer, far.slice(row, 1).buffer, other_row.bytes());
    device.copy(far.slice(row, 1).buffer, back.slice(row, 1).buffer, other_row.bytes());
  };
  copy_row(0);
  device.concatenate(std::array{ProductInput{from.slice(0, 1)}}, other_row);
  copy_row(1);
  device.finish();
  expect_same_bits("rows beyond 4 GiB", download_rows(device, far), far_values);
  expect_same_bits("rows from beyond 4 GiB", download_rows(device, back), far_values);
  expect_same_bits("rows 4 GiB before them", download_rows(device, near), near_values);
}

Check like_scalar(const char* name, float tolerance, Values (*compute)(Backend&)) {
  return {name, Depth::kStartUp,
          [=](Backend& device) { expect_like_reference(name, device, tolerance, compute); }};
}

}  // namespace

std::vector<Check> elementwise_checks() {
  return {{"angles", Depth::kStartUp, [](Backend& device) { check_angles(device, false); }},
          {"angles_by_axes", Depth::kStartUp, [](Backend& device) { check_angles(device, true); }},
          {"add_rows", Depth::kStartUp, check_add_rows},
          {"map_values", Depth::kStartUp, check_map_values},
          {"concatenate", Depth::kStartUp, check_concatenate},
          {"gather", Depth::kStartUp, check_gather},
          like_scalar("repeated_steps", kRounding, repeated_steps),
          like_scalar("many_copies", 0, many_copies),
          {"far_copies", Depth::kQuick, check_far_copies}};
}

}  // namespace ternd::checks
