#pragma once

// How much memory a model needs (memory_needs), and how large a pool of pages then fits beside it
// on the devices at hand (plan_memory).

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/base/message.h"
#include "engine/gguf/file.h"
#include "engine/model/model_runner.h"
#include "kernels/driver.h"

namespace ternd {

struct RamTierSize {
  int64_t bytes = 0;
  bool may_shrink = true;
};

// What the user asked for. A value that is set never shrinks; an unset one shrinks to fit.
struct MemoryOptions {
  std::optional<int> context;
  CacheType key_type = CacheType::kF16;
  CacheType value_type = CacheType::kF16;
  std::optional<int64_t> cache_bytes;
  std::optional<int64_t> cache_tokens;
  int slots = 1;  // beyond `cache_tokens`, each gets a sequence's fixed pages and one snapshot
  std::optional<int64_t> reserve_bytes;  // left to the rest of the machine, or of the GPU

  // The rest apply only with a GPU.
  std::optional<int> gpu_layers;  // counts the output head, and then the layers from the last back
  std::optional<int> cpu_expert_layers;
  int64_t expert_cache_bytes = 0;  // of each card; 0 for no such cache
  RamTierSize ram_tier;

  bool frees_windows = true;  // false for a drafter, whose sliding layers keep every token
};

// Plans take a list of these: the main device and, if that is a GPU, any others and then the CPU.
struct DeviceMemory {
  DeviceInfo info;
  int64_t available_bytes = 0;
  bool is_allotted = false;  // it is one model's part of a budget, so the reserves are not in it
  std::string name;          // of its memory, as DeviceBytes has it
  double share = 0;          // of the layers, if any device has one
};

std::vector<std::string> memory_names(std::span<const DeviceMemory> devices);

// When ternd chooses a split or divides a budget, it leaves room for this many tokens if it can.
inline constexpr int kUsefulContext = 16384;

// What one more open back end takes of a GPU, for its graphs, its scratch memory and padding.
inline constexpr int64_t kGpuBackendBytes = int64_t{128} << 20;

// How much of a device's memory all models together may take.
struct MemoryLimit {
  int64_t bytes = 0;
  int64_t kept_free = 0;  // of that, unless the models would not fit otherwise
};

MemoryLimit memory_limit(const DeviceMemory& device, std::optional<int64_t> reserve_bytes);

// What a drafter takes, which is on the main device but for its taps.
struct DraftNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  // A draft model has a pool of its own, with as many pages as the target's.
  int64_t own_page_bytes = 0;
  int own_state_pages = 0;
  // DFlash's layers, and then an MTP head, keep their state in the target's pages, as the last
  // parts of the target's StatePlan.
  std::vector<StateNeed> shared_state;
  bool has_rival = false;  // both of those are loaded
  std::vector<int> taps;   // the layers whose input it reads; an early stage keeps a copy of that
};

struct DeviceNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t page_bytes = 0;
  int64_t unpacking_bytes = 0;  // what its weights would take more, if none were compact
};

// A CPU unpacks compact weights only if so many times what that takes would otherwise be free.
inline constexpr int kUnpackingMargin = 3;

// What a model takes with a given layout, however much memory its devices have.
struct MemoryNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;         // activations and logits of the largest step
  std::vector<DeviceNeeds> devices;  // each one's share of those two figures, and of a page
  StatePlan state;
  int verified_rows = 0;  // the most rows that a step can take back
  DraftNeeds draft;
  DeviceLayout layout;
  // The devices' weights include these: the expert caches on the cards, and their experts in RAM.
  int64_t expert_cache_bytes = 0;
  int64_t pinned_expert_bytes = 0;

  // These three cover the model's pool and a draft model's together.
  int sequence_pages() const { return std::max(state.fixed_pages(), draft.own_state_pages); }
  int snapshot_pages() const { return std::max(state.state_pages, draft.own_state_pages); }
  int64_t total_page_bytes() const { return state.page_bytes + draft.own_page_bytes; }

  // The pool in which so many sequences share so many pages of tokens, and the inverse of that.
  // Each sequence has its fixed pages and its window, and perhaps room for a snapshot.
  int64_t pool_pages(int64_t token_pages, int sequences = 1, bool has_snapshots = false) const;
  int64_t token_pages_in(int64_t pool, int sequences = 1, bool has_snapshots = false) const;
};

struct MemoryPlan {
  MemoryNeeds needs;
  int context = 0;
  int pages = 0;
  int ram_tier_pages = 0;
  int least_pages = 0;                    // that the options allow
  std::vector<std::string> memory_names;  // of the devices that it was made for

  RunnerPlan for_runner() const {
    return {needs.layout, needs.state, needs.verified_rows, context, pages};
  }
};

struct DoesNotFit : SettingError {
  DoesNotFit(std::string what_is_short, const UserMessage& remedy)
      : SettingError(what_is_short + "; " + remedy), figures(std::move(what_is_short)) {}

  std::string figures;
};

// The rows in the largest step. A picture whose rows see one another must fit in one.
int largest_step(const ModelSpec& model, const DeviceInfo& device);

// Throws an Error if the options' cache types cannot hold the layer's heads.
StateNeed state_need(const LayerSpec& layer, const MemoryOptions& options);

// Each layer's, and then the drafter's. They are all of stage 0.
std::vector<StateNeed> state_needs(const ModelSpec& model, const MemoryOptions& options,
                                   const DraftNeeds& draft);

// What a model may take of a GPU that has memory of its own.
int64_t usable_bytes(const DeviceMemory& card, const MemoryOptions& options);

int64_t stage_scratch_bytes(const ModelSpec& model, const Stage& stage, int step_tokens,
                            int verified_rows, const DraftNeeds& draft);

// A tensor that the file lacks counts for nothing here; loading refuses the file.
int64_t tensor_bytes(const gguf::File& file, const TensorSpec& spec, bool is_unpacked = false);

// What the weights take in memory, which for some types is more than they take in the file. Plans
// count a type's compact form, if it has one.
int64_t weight_bytes(const gguf::File& file, const ModelSpec& model);

// How much of that one token is multiplied by.
int64_t decode_bytes(const gguf::File& file, const ModelSpec& model, bool is_unpacked = false);

// A model that `verifies` can take back the last rows of a step.
MemoryNeeds memory_needs(const gguf::File& file, const ModelSpec& model,
                         const MemoryOptions& options, const DeviceLayout& layout,
                         bool verifies = false, const DraftNeeds& draft = {});

// Throws an Error with the figures, and the settings that would help, if the model does not fit.
MemoryPlan plan_memory(const MemoryNeeds& needs, int trained_context, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices);

// The same plan with the weights unpacked on the last device, which is the CPU. Gives nothing if
// RAM is too short for that.
std::optional<MemoryPlan> plan_unpacked(const MemoryPlan& plan, int trained_context,
                                        const MemoryOptions& options,
                                        std::span<const DeviceMemory> devices);

// For a model that has no pages. Throws DoesNotFit if its share is too large for that device.
void check_weights_fit(const MemoryNeeds& needs, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices, int device);

// The pages of the RAM tier, for a plan on a GPU. Throws an Error if a size that may not shrink
// does not fit.
int plan_ram_tier(const MemoryPlan& plan, const RamTierSize& size, int64_t ram_bytes);

}  // namespace ternd
