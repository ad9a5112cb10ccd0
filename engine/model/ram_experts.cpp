#include "engine/model/ram_experts.h"

#include <algorithm>

#include "engine/model/row_allocator.h"

namespace ternd {

int64_t RamExperts::scratch_bytes(const ModelConfig& config, int step_tokens) {
  return Rows{{}, step_tokens, config.width + config.experts.count}.bytes();
}

RamExperts::RamExperts(const ModelConfig& config, int step_tokens, Backend& device, Backend& cpu)
    : device_(device),
      cpu_(cpu),
      residual_(RowAllocator{cpu}(step_tokens, config.width)),
      router_logits_(RowAllocator{cpu}(step_tokens, config.experts.count)),
      transfer_(int64_t{step_tokens} * std::max(config.width, config.experts.count)) {}

void RamExperts::add(const Norm& norm, const Experts& experts, Rows router_logits, Rows residual) {
  const Rows rows = residual_.slice(0, residual.count);
  const Rows logits = router_logits_.slice(0, residual.count);
  transfer_.carry(device_, residual, cpu_, rows);
  transfer_.carry(device_, router_logits, cpu_, logits);
  cpu_.add_experts({rows, norm}, experts, logits, rows);
  transfer_.carry(cpu_, rows, device_, residual);
}

}  // namespace ternd
