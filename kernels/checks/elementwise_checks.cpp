#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/checks/check.h"
#include "kernels/checks/tools.h"

namespace ternd::checks {
namespace {

constexpr float kRounding = 2e-6F;

Values angles_of_far_positions(Backend& backend) {
  constexpr int kPairs = 48;
  Values frequencies(kPairs);
  for (int pair = 0; pair < kPairs; ++pair)
    frequencies[pair] = std::pow(1e7F, -1.0F * pair / kPairs);
  const Token tokens[2] = {};
  const std::vector<PageId> pages(1 << 14);
  Batch batch;
  for (const Position first : {0, 4095, 1'000'000}) batch.add_run(first, tokens, pages, 0);
  const Rows angles = allocate_rows(backend, 6, 2 * kPairs);
  backend.begin_step(batch);
  backend.compute_angles(upload_values(backend, frequencies), 1.25F, angles);
  return download_rows(backend, angles);
}

Values concatenated(Backend& backend) {
  const ProductInput parts[] = {{upload_rows(backend, random_values(3 * 700, 1, 50), 700),
                                 Norm{upload_values(backend, random_values(700, 2)), 1e-6F}},
                                {upload_rows(backend, random_values(3 * 33, 3), 33)},
                                {upload_rows(backend, Values(3 * 16), 16),
                                 Norm{upload_values(backend, Values(16, 1)), 1e-6F}}};
  const Rows output = allocate_rows(backend, 3, 700 + 33 + 16);
  backend.concatenate(parts, output);
  return download_rows(backend, output);
}

Values gathered(Backend& backend) {
  constexpr int kWidth = 300;
  const Token tokens[4] = {};
  const PageId pages[1] = {};
  Batch batch;
  batch.add_run(0, tokens, pages, 1);
  batch.add_run(9, std::span(tokens).first(3), pages, 3);
  const Rows from = upload_rows(backend, random_values(7 * kWidth, 1), kWidth);
  const Rows to = allocate_rows(backend, 4, kWidth);
  backend.begin_step(batch);
  backend.gather_output_rows(from, to);
  return download_rows(backend, to);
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

// Within a step: more than share a launch, of many sizes, and some that read or overwrite what an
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

// Before a step and within one, to and from places whose offsets differ from those of other rows
// only above their 32nd bit.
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
  return {like_scalar("angles", kRounding, angles_of_far_positions),
          like_scalar("concatenate", kRounding, concatenated),
          like_scalar("gather", 0, gathered),
          like_scalar("repeated_steps", kRounding, repeated_steps),
          like_scalar("many_copies", 0, many_copies),
          {"far_copies", Depth::kQuick, check_far_copies}};
}

}  // namespace ternd::checks
