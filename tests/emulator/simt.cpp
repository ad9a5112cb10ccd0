#include "tests/emulator/simt.h"

namespace ternd::emulator {
namespace {

void complete_ballot(void* const* operands, uint32_t lanes) {
  uint32_t votes = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((lanes >> lane & 1) != 0) votes |= *static_cast<uint32_t*>(operands[lane]) << lane;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((lanes >> lane & 1) != 0) *static_cast<uint32_t*>(operands[lane]) = votes;
  }
}

}  // namespace

// What comes from a lane outside the mask is undefined, and here all ones.
void complete_shuffle(void* const* operands, uint32_t lanes) {
  for (uint32_t left = lanes; left != 0; left &= left - 1) {
    auto& own = *static_cast<Shuffle*>(operands[std::countr_zero(left)]);
    const bool is_defined = (lanes >> own.source & 1) != 0;
    own.result = is_defined ? static_cast<Shuffle*>(operands[own.source])->value : UINT64_MAX;
  }
}

uint32_t ballot(uint32_t lanes, bool vote) {
  uint32_t votes = vote ? 1 : 0;
  meet(lanes, complete_ballot, &votes);
  return votes;
}

}  // namespace ternd::emulator
