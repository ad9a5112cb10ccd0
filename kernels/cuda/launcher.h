#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <list>
#include <memory>
#include <type_traits>
#include <unordered_set>

#include "kernels/cuda/program.h"

namespace ternd::cuda {

// Starts programs on a stream: launch by launch the first time, and as a graph from then on.
class Launcher {
 public:
  Launcher(cudaStream_t stream, int shared_bytes) : stream_(stream), shared_bytes_(shared_bytes) {}

  void run(const Program& program);

 private:
  struct DestroyGraph {
    void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
  };
  using Graph = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, DestroyGraph>;

  struct Seen {
    Program program;
    Graph graph;
  };

  void allow_shared_memory(const Program::Launch& launch);
  void launch_each(const Program& program);
  void remember(const Program& program);

  // Null if there is no memory for it.
  Graph capture(const Program& program);

  cudaStream_t stream_;
  int shared_bytes_;
  std::unordered_set<const void*> allowed_kernels_;
  std::list<Seen> seen_;  // the latest first
  size_t seen_launches_ = 0;
};

}  // namespace ternd::cuda
