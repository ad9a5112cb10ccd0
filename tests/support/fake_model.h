#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/interface/runner.h"

namespace ternd::test {

uint64_t mix(uint64_t hash, uint64_t value);

inline constexpr int kFakeRowWidth = 2;

// What a fake projector gives for one row of a span.
float fake_row(const MediaSpan& span, int row);

// What a fake model takes from that row. Joined rows also see the span's last.
uint64_t fake_sight(float row, float last_row, bool joins_media);

// A model whose output is a hash of all that it has read.
class FakeModel {
 public:
  // A token that copies is the one this far back.
  static constexpr int kCopyDistance = 37;

  FakeModel(int vocabulary, double copy_rate) : vocabulary_(vocabulary), copy_rate_(copy_rate) {}

  uint64_t hash() const { return hash_; }

  // Like real keys and values, a token's slot depends on its whole prefix.
  uint64_t slot_for(Token token, uint64_t sight = 0) const;
  void read(uint64_t slot);

  // Changes all further output, unless the two are equal.
  void expect(uint64_t found, uint64_t wanted) { hash_ ^= found ^ wanted; }

  SampledToken sample(const SampleRequest& request) const;

 private:
  int vocabulary_;
  double copy_rate_;
  uint64_t hash_ = 0;
  Position length_ = 0;
  std::array<Token, kCopyDistance> recent_{};
};

// Keeps what a FakeModel has read in pages of every kind, so that a wrong, stale or overwritten one
// changes its output.
class FakePool {
 public:
  using Page = std::array<uint64_t, kPageTokens>;

  FakePool(const RunnerLimits& limits, double copy_rate, PageStore* store = nullptr);

  const RunnerLimits& limits() const { return limits_; }
  void copy(std::span<const PageCopy> copies);

  // The model at the segment's start. Its state should be valid at `state_at`.
  FakeModel resume(const Segment& segment, Position state_at) const;

  void write_row(const Segment& segment, Position row, FakeModel& model);
  void write_state(const Segment& segment, uint64_t hash);

 private:
  std::span<std::byte> bytes_of(PageId page);
  PageId window_page(const Segment& segment, Position row, int part) const;
  uint64_t sight_at(const Segment& segment, Position row) const;

  RunnerLimits limits_;
  PageStore* store_;
  double copy_rate_;
  std::vector<Page> pages_;
};

}  // namespace ternd::test
