#pragma once

// Divides the machine's memory among several models. Each gets what its weights and its smallest
// cache take. Then the caches grow by equal amounts: first each up to a useful size, and then up to
// what it can use.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/load/device_bytes.h"
#include "engine/load/model_plan.h"

namespace ternd {

// What a model takes of one device's memory, with caches of four ascending sizes.
struct MemoryClaim {
  int64_t least = 0;
  int64_t useful = 0;       // for a request of kUsefulContext tokens
  int64_t one_context = 0;  // for the longest request
  int64_t most = 0;         // for that in each slot, and as much again of cached prefixes
};

using MemoryDemand = std::map<std::string, MemoryClaim>;  // by the names of DeviceBytes
using MemoryBudget = std::map<std::string, MemoryLimit>;

// `devices` names those of the plan. A pool whose size the options give has that in each case.
MemoryDemand memory_demand(const ModelPlan& plan, const MemoryOptions& options,
                           std::span<const std::string> devices);

// The demand of a model that is to keep what it has.
MemoryDemand fixed_demand(const DeviceBytes& memory);

// What a model takes once its cache is full.
DeviceBytes planned_bytes(const MemoryPlan& plan, std::span<const std::string> devices);

DeviceBytes bytes_of(const MemoryDemand& demand, int64_t MemoryClaim::*size);

struct Claimant {
  MemoryDemand demand;
  bool is_on_demand = false;
};

struct Division {
  std::vector<DeviceBytes> allotments;  // one for each claimant
  DeviceBytes capacity;                 // for all that are loaded at one time
  bool fits = true;                     // if not, each has its least, and that is too much
};

// If all models fit together with useful caches, they are all given room at once. Otherwise the
// models that are always loaded leave room for any one of the others, whose caches then hold no
// more than one context, so that as many as possible can stay loaded.
Division divide_memory(const MemoryBudget& budget, std::span<const Claimant> claimants);

}  // namespace ternd
