#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <type_traits>
#include <unordered_set>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/gpu/program.h"

namespace ternd::cuda {

// Starts programs on a stream, as graphs where it can.
//
// A program that recurs gets a graph of its own while there is memory for one. Any other takes over
// the least used graph with its topology, whose parameters are replaced in place. Only a program
// with a new topology runs launch by launch.
class Launcher {
 public:
  // Graphs stop growing once the driver has taken this much for them, or so little is left.
  static constexpr int64_t kGraphBytes = int64_t{128} << 20;
  static constexpr int64_t kLeastFreeBytes = int64_t{64} << 20;

  Launcher(cudaStream_t stream, int shared_bytes) : stream_(stream), shared_bytes_(shared_bytes) {}

  void run(const Program& program);

  // Frees all graphs and resets their budget, since whatever the driver keeps of their memory will
  // not count as free in the next measurement. Returns false if there were no graphs.
  bool drop_graphs();

 private:
  // This bounds the host's memory.
  static constexpr size_t kMostGraphLaunches = 65536;

  struct DestroyExecutable {
    void operator()(cudaGraphExec_t graph) const { cudaGraphExecDestroy(graph); }
  };
  using Executable = std::unique_ptr<std::remove_pointer_t<cudaGraphExec_t>, DestroyExecutable>;
  using Captured =
      std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, cudaError_t (*)(cudaGraph_t)>;

  struct Graph {
    Program program;
    uint64_t topology;
    Executable executable;
    int64_t last_run;
  };

  // These leave the program's graph first in the list, and give false if it has none.
  bool find_graph(const Program& program);
  bool update_graph(std::list<Graph>::iterator graph, const Program& program);
  bool add_graph(const Program& program, uint64_t topology);

  bool has_seen(uint64_t hash);
  bool has_room() const;
  void drop_oldest(size_t launches);
  void allow_shared_memory(const Program& program);
  void launch_each(const Program& program);
  Captured capture(const Program& program);

  cudaStream_t stream_;
  int shared_bytes_;
  std::unordered_set<const void*> allowed_kernels_;
  std::unordered_set<uint64_t> seen_;  // topologies and fingerprints
  std::list<Graph> graphs_;            // the latest first
  int64_t runs_ = 0;
  size_t graph_launches_ = 0;
  // This limit falls to the number of launches that kGraphBytes turns out to hold.
  size_t most_graph_launches_ = kMostGraphLaunches;
  // The graphs' memory is measured, since drivers charge differently, and some keep what they are
  // given back.
  int64_t graph_bytes_ = 0;
};

}  // namespace ternd::cuda
