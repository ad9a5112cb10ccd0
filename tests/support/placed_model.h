#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ostream>

#include "tests/support/generations.h"
#include "tests/support/lone_sequence.h"

namespace ternd::test {

enum class Guesser { kNone, kLookup, kDraftModel, kMtp };

// A tiny model, and how it is to run on a GPU.
struct PlacedSubject {
  const char* name;
  const char* architecture;
  const char* type;
  const char* variant;
  CacheType cache = CacheType::kF16;
  Guesser guesser = Guesser::kNone;
  std::optional<int> gpu_layers;
  std::optional<int> cpu_expert_layers;
  bool calibrate = true;
  std::vector<double> shares;  // of several cards, in the order in which they run
  int cached_experts = 0;      // the expert cache has the size of so many of the largest
};

inline PlacedSubject on_several(PlacedSubject subject, std::vector<double> shares) {
  subject.shares = std::move(shares);
  return subject;
}

inline PlacedSubject with_cache_of(int experts, PlacedSubject subject) {
  subject.cached_experts = experts;
  return subject;
}

inline std::ostream& operator<<(std::ostream& stream, const PlacedSubject& subject) {
  return stream << subject.name;
}

class PlacedModel {
 public:
  static constexpr int kContext = 2 * kPageTokens;

  // With shares, the GPU that it is loaded on is the last card, and `open_earlier` gives the
  // others.
  explicit PlacedModel(const PlacedSubject& subject, OpenCard open_earlier = open_stand_in);

  // With room for every request. A null `gpu` is the CPU.
  LoadedModel load(const std::shared_ptr<Backend>& gpu) const { return load(gpu, false); }

  // Drafts of a fixed length, so that no clock decides whether there are any.
  SpeculationOptions speculation() const;

  // Takes conversations in turn through a pool that holds one, and expects each to come back from
  // the RAM tier.
  BatchRun rotate_through_ram(const std::shared_ptr<Backend>& gpu,
                              const std::vector<GenerationRequest>& conversations) const;

  // What any GPU must do: run a batch, with its drafts, close to the CPU and with the bits that
  // each request has alone; and bring a conversation back from RAM with the bits of a cold run.
  void expect_like_cpu_and_same_alone(const LoadedModel& gpu) const;
  void expect_same_bits_from_ram(const std::function<std::shared_ptr<Backend>()>& open) const;

 private:
  LoadedModel load(const std::shared_ptr<Backend>& gpu, bool is_tight) const;
  std::vector<OpenDevice> devices_with(const std::shared_ptr<Backend>& gpu) const;

  PlacedSubject subject_;
  OpenCard open_earlier_;
  TinyFile target_;
  std::optional<TinyFile> draft_;
};

}  // namespace ternd::test
