#pragma once

// What `engine.expert_cache` changes in a model's plan.

#include <optional>
#include <span>

#include "engine/load/memory_plan.h"

namespace ternd {

// Says why the model cannot have an expert cache on these devices, if it cannot.
std::optional<std::string> expert_cache_obstacle(const ModelSpec& model,
                                                 std::span<const DeviceMemory> devices);

// The smallest size that serves any stage.
int64_t least_expert_cache_mebibytes(const gguf::File& file, const ModelSpec& model);

// Throws an Error if the options' size is too small, or if they also leave experts to the CPU.
void check_expert_cache(const gguf::File& file, const ModelSpec& model,
                        const MemoryOptions& options);

// Gives a cache of that size to each stage on a card, unless all the stage's experts take no more.
void add_expert_caches(const gguf::File& file, const ModelSpec& model, int64_t bytes,
                       std::span<const DeviceMemory> devices, DeviceLayout& layout);

// About what a back end's own scratch memory grows by in the steps of a stage with a cache.
constexpr int64_t large_step_scratch_bytes(int step_tokens) { return int64_t{step_tokens} << 16; }

// Moves the cached experts from the cards' shares to the CPU's, and adds the caches.
void count_expert_caches(const gguf::File& file, const ModelSpec& model, MemoryNeeds& needs);

}  // namespace ternd
