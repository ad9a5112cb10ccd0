#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "engine/commands/bench/synthetic_shapes.h"
#include "engine/gguf/file.h"
#include "engine/load/memory_plan.h"

namespace ternd::bench {

struct SyntheticSpec {
  Shape shape;
  std::optional<WeightType> type;  // unset for the mix of Q4_K and Q6_K that is called Q4_K_M
};

// Reads SHAPE:TYPE, in either case. Throws an Error that lists the choices.
SyntheticSpec parse_synthetic_spec(std::string_view text);

// Fills `blocks` with valid random blocks, whose weights have a mean of zero and about this spread.
void fill_with_random_blocks(WeightType type, float deviation, std::span<std::byte> blocks);

// Random weights that take the same work as a real model's. The matrices of one type are all views
// of one pool, little larger than the largest of them. If `options` are given, it throws an Error
// before it fills the pools unless the model could be loaded beside them, on the CPU.
gguf::File make_synthetic_model(const SyntheticSpec& spec,
                                const std::optional<MemoryOptions>& options,
                                int64_t available_bytes);

}  // namespace ternd::bench
