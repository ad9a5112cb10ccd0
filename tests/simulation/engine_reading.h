#pragma once

#include <thread>

#include "engine/engine.h"
#include "tests/support/fake_runner.h"

namespace ternd::test {

inline GenerationUpdate read_all(Generation& generation) {
  GenerationUpdate total;
  while (!total.finish) append(total, generation.wait());
  return total;
}

template <typename Condition>
EngineStats await_stats(const Engine& engine, Condition condition) {
  while (!condition(engine.stats())) std::this_thread::yield();
  return engine.stats();
}

}  // namespace ternd::test
