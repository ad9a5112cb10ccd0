// Stands in for kernels/cpu/instruction_sets.cpp where the VNNI sets are emulated.
#include "kernels/cpu/instruction_sets.h"

namespace ternd::cpu {

bool has_avx2() { return true; }
bool has_avx_vnni() { return true; }
bool has_avx512_vnni() { return true; }
bool has_slow_broadcasts() { return true; }
bool prefetches_best_unaided() { return true; }
bool reads_one_stream_best() { return true; }
bool has_half_rate_dots() { return true; }

}  // namespace ternd::cpu
