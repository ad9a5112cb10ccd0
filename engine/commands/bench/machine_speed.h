#pragma once

#include <functional>

#include "kernels/backend.h"

namespace ternd::bench {

// Has each thread do its work, several times, and returns the shortest time. The best trial shows
// the machine's limit, since whatever else the machine does can only slow one.
double best_seconds(int threads, const std::function<void(int thread)>& work);

// How fast so many threads can read the RAM. It takes 1 GiB and a second or two.
double ram_bytes_per_second(int threads);

// How fast a GPU copies within its own memory, counting both the reads and the writes. It borrows
// 256 MiB.
double copy_bytes_per_second(Backend& gpu);

}  // namespace ternd::bench
