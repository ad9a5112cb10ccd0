#include "engine/load/memory_budget.h"

#include <algorithm>

namespace ternd {
namespace {

// Without the RAM tier.
int64_t bytes_with_pool(const MemoryNeeds& needs, int device, int64_t pages) {
  const DeviceNeeds& share = needs.devices[device];
  const int64_t bytes = share.weight_bytes + share.scratch_bytes + pages * share.page_bytes;
  const bool is_gpu = device + 1 < std::ssize(needs.devices);
  const int64_t overhead = is_gpu && bytes > 0 ? kGpuBackendBytes : 0;
  if (device != kMainDevice) return bytes + overhead;
  const DraftNeeds& draft = needs.draft;
  return bytes + draft.weight_bytes + draft.scratch_bytes + pages * draft.own_page_bytes + overhead;
}

// One model's part of one device.
struct Allotment {
  MemoryClaim claim;
  bool takes_turns = false;
  int64_t bytes = 0;
  int64_t target = 0;  // which it may grow to

  int64_t grown(int64_t growth) const { return std::min(bytes + growth, target); }
};

// The most that must be in memory at one time.
int64_t peak_bytes(std::span<const Allotment> parts, int64_t growth) {
  int64_t together = 0;
  int64_t largest = 0;
  for (const Allotment& part : parts) {
    if (part.takes_turns) {
      largest = std::max(largest, part.grown(growth));
    } else {
      together += part.grown(growth);
    }
  }
  return together + largest;
}

void grow_equally(std::span<Allotment> parts, int64_t capacity) {
  int64_t growth = 0;
  for (int64_t step = int64_t{1} << 48; step > 0; step /= 2) {
    if (peak_bytes(parts, growth + step) <= capacity) growth += step;
  }
  for (Allotment& part : parts) part.bytes = part.grown(growth);
}

void divide_device(const std::string& device, const MemoryLimit& limit,
                   std::span<const Claimant> claimants, Division& division) {
  std::vector<Allotment> parts;
  int64_t useful = 0;
  for (const Claimant& claimant : claimants) {
    const auto found = claimant.demand.find(device);
    const MemoryClaim claim = found == claimant.demand.end() ? MemoryClaim{} : found->second;
    parts.push_back({claim, claimant.is_on_demand, claim.least, claim.useful});
    useful += claim.useful;
  }
  for (Allotment& part : parts) part.takes_turns &= useful > limit.bytes - limit.kept_free;
  const int64_t spare = limit.bytes - peak_bytes(parts, 0);
  if (spare < 0) division.fits = false;
  const int64_t capacity = limit.bytes - std::clamp<int64_t>(spare / 2, 0, limit.kept_free);

  grow_equally(parts, capacity);
  for (Allotment& part : parts) {
    part.target = part.takes_turns ? part.claim.one_context : part.claim.most;
  }
  grow_equally(parts, capacity);
  division.capacity.bytes[device] = capacity;
  for (size_t i = 0; i < parts.size(); ++i) division.allotments[i].bytes[device] = parts[i].bytes;
}

}  // namespace

MemoryDemand memory_demand(const ModelPlan& plan, const MemoryOptions& options,
                           std::span<const std::string> devices) {
  const MemoryNeeds& needs = plan.memory.needs;
  const auto pool = [&](int64_t tokens, int sequences) -> int64_t {
    if (options.cache_bytes || options.cache_tokens) return plan.memory.least_pages;
    const int64_t pages = needs.pool_pages(divide_up<int64_t>(tokens, kPageTokens), 1, true);
    return std::max<int64_t>(plan.memory.least_pages, sequences * pages);
  };
  const int context = options.context.value_or(plan.spec.context);
  // The pool of an embedder or a ranker only has to hold the inputs in flight.
  const int64_t most_pages = plan.spec.generates() ? pool(context, 2 * options.slots)
                                                   : pool(std::max(context, kUsefulContext), 1);
  MemoryDemand demand;
  for (int device = 0; device < std::ssize(devices); ++device) {
    MemoryClaim& claim = demand[devices[device]];
    // An integrated GPU's memory and the CPU's have one name.
    claim.least += bytes_with_pool(needs, device, plan.memory.least_pages);
    claim.useful += bytes_with_pool(needs, device, pool(std::min(context, kUsefulContext), 1));
    claim.one_context += bytes_with_pool(needs, device, pool(context, 1));
    claim.most += bytes_with_pool(needs, device, most_pages);
    if (devices[device] == kRam) {
      const int64_t more = needs.devices[device].unpacking_bytes;
      claim.most = std::max(claim.most + more, claim.least + kUnpackingMargin * more);
    }
    if (device + 1 < std::ssize(devices) || plan.memory.ram_tier_pages == 0) continue;
    // A tier that may shrink takes only half of the RAM that it is offered.
    const RamTierSize& size = options.ram_tier;
    const int64_t fixed = size.may_shrink ? 0 : size.bytes;
    const int64_t most =
        size.may_shrink ? 2 * plan.memory.ram_tier_pages * needs.state.page_bytes : size.bytes;
    claim = {claim.least + fixed, claim.useful + fixed, claim.one_context + most,
             claim.most + most};
  }
  return demand;
}

MemoryDemand fixed_demand(const DeviceBytes& memory) {
  MemoryDemand demand;
  for (const auto& [device, bytes] : memory.bytes) demand[device] = {bytes, bytes, bytes, bytes};
  return demand;
}

DeviceBytes planned_bytes(const MemoryPlan& plan, std::span<const std::string> devices) {
  DeviceBytes memory;
  for (int device = 0; device < std::ssize(devices); ++device) {
    memory.bytes[devices[device]] += bytes_with_pool(plan.needs, device, plan.pages);
  }
  memory.bytes[kRam] += plan.ram_tier_pages * plan.needs.state.page_bytes;
  return memory;
}

DeviceBytes bytes_of(const MemoryDemand& demand, int64_t MemoryClaim::*size) {
  DeviceBytes memory;
  for (const auto& [device, claim] : demand) memory.bytes[device] = claim.*size;
  return memory;
}

Division divide_memory(const MemoryBudget& budget, std::span<const Claimant> claimants) {
  Division division{.allotments = std::vector<DeviceBytes>(claimants.size())};
  for (const auto& [device, limit] : budget) divide_device(device, limit, claimants, division);
  return division;
}

}  // namespace ternd
