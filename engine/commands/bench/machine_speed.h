#pragma once

#include <functional>

namespace ternd::bench {

// The shortest of several times in which each of so many threads does its work. A limit is the best
// that was seen, since whatever else the machine does only slows a trial.
double best_seconds(int threads, const std::function<void(int thread)>& work);

// How fast so many threads can read the RAM. It takes 1 GiB and a second or two.
double ram_bytes_per_second(int threads);

}  // namespace ternd::bench
