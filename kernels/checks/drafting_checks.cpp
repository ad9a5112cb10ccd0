#include <algorithm>
#include <array>
#include <string>

#include "kernels/checks/check.h"
#include "kernels/checks/product_cases.h"
#include "kernels/checks/tools.h"

namespace ternd::checks {
namespace {

// The CPU's back end shares this operation with the scalar one, so it is compared with its formula.
// One run is shorter than the taps. The second convolution adds to the first, as a sublayer's does.
void check_convolve_runs(Backend& device) {
  constexpr int kWidth = 336;
  constexpr int kTaps = 3;
  constexpr int kGroup = 12;
  constexpr int kOffsets = kTaps * kWidth / kGroup;
  constexpr int kRows = 11;
  const Token tokens[8] = {};
  const PageId pages[2] = {};
  Batch batch;
  for (const int rows : {2, 8, 1}) batch.add_run(60, std::span(tokens).first(rows), pages, 0);
  const Values values = random_values(kRows * kWidth, 1);
  const Values base = random_values(2 * kTaps * kWidth, 2);
  const Values offsets = random_values(kRows * 2 * kOffsets, 3);
  const Rows input = upload_rows(device, values, kWidth);
  const Rows bases = upload_rows(device, base, kTaps * kWidth);
  const Rows offset_rows = upload_rows(device, offsets, 2 * kOffsets);
  const Rows output = upload_rows(device, random_values(kRows * kWidth, 4), kWidth);

  Values wanted(values.size());
  const auto add_tap = [&](int side, int row, int tap) {
    for (int k = 0; k < kWidth; ++k) {
      const float offset = offsets[(2 * row + side) * kOffsets + (tap * kWidth + k) / kGroup];
      wanted[row * kWidth + k] +=
          (base[(side * kTaps + tap) * kWidth + k] + offset) * values[(row - tap) * kWidth + k];
    }
  };
  device.begin_step(batch);
  for (const int side : {0, 1}) {
    device.convolve_runs(
        input,
        {bases.slice(side, 1).buffer, offset_rows, side * kOffsets, kTaps, kGroup, side == 1},
        output);
    for (int row = 0; row < kRows; ++row) {
      for (int tap = 0; tap < kTaps && tap <= batch.positions[row] - 60; ++tap) {
        add_tap(side, row, tap);
      }
    }
  }
  expect_close("convolve_runs", download_rows(device, output), wanted, kFloatTolerance);
}

// A device may multiply listed rows by the input as it is, where its whole product quantizes that.
void check_listed_product(Backend& device, WeightType type, int tokens, bool is_rotated) {
  constexpr int kColumns = 512;
  constexpr int kRows = 75;
  constexpr float kTolerance = 0.05F;
  constexpr int32_t kListed[] = {1, 2, 15, 17, 50, 63, 65, 74};
  const Values before = random_values(tokens * kRows, 2, 0.1F);
  const auto compute = [&](Backend& backend, bool accumulates, bool is_listed) {
    Matrix matrix = upload_random_matrix(backend, type, kRows, kColumns, 1);
    ProductInput input{upload_rows(backend, random_values(tokens * kColumns, 3), kColumns)};
    if (is_rotated) {
      matrix.basis = upload_random_basis(backend, kColumns, 128);
      input.norm = upload_random_norm(backend, kColumns);
    }
    const Product product{matrix, upload_rows(backend, before, kRows), {}, accumulates};
    if (is_listed) backend.multiply_listed(input, product, kListed);
    if (!is_listed) backend.multiply(input, std::array{product});
    return download_rows(backend, product.output);
  };

  Values results[2];
  for (const bool accumulates : {false, true}) {
    const Values got = compute(device, accumulates, true);
    const Values whole = compute(*make_reference(), accumulates, false);
    Values wanted;
    Values& listed = results[accumulates ? 1 : 0];
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::ranges::count(kListed, static_cast<int32_t>(i % kRows)) == 0) {
        expect(got[i] == before[i], "a row that is not listed has changed");
        continue;
      }
      listed.push_back(got[i] - (accumulates ? before[i] : 0));
      wanted.push_back(whole[i] - (accumulates ? before[i] : 0));
    }
    expect_close("listed rows", listed, wanted, kTolerance);
  }
  expect_close("listed rows, added to the output", results[1], results[0], kFloatTolerance);
}

}  // namespace

// None is run at start-up, since a fault in these operations can only make guesses wrong.
std::vector<Check> drafting_checks() {
  std::vector<Check> checks{{"convolve_runs", Depth::kQuick, check_convolve_runs}};
  const auto add = [&](const std::string& name, Depth depth, WeightType type, int tokens,
                       bool is_rotated) {
    checks.push_back({"listed_product_" + name, depth, [=](Backend& device) {
                        check_listed_product(device, type, tokens, is_rotated);
                      }});
  };
  add("rotated", Depth::kQuick, WeightType::kPQ2_0, 1, true);
  add("block", Depth::kQuick, WeightType::kQ6_K, 31, true);
  for (const WeightFormat& format : kWeightFormats) {
    add(std::string(format.name), Depth::kThorough, format.type, 3, false);
  }
  return checks;
}

}  // namespace ternd::checks
