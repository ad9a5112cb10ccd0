#include "kernels/cuda/launcher.h"

#include <algorithm>

#include "kernels/cuda/status.h"

namespace ternd::cuda {
namespace {

// Launching a graph costs about as much as launching this many kernels.
constexpr size_t kFewestGraphLaunches = 4;

// Graphs take device memory by the launch. This holds some fifty shapes of a 64-layer step.
constexpr size_t kMostSeenLaunches = 32768;

}  // namespace

void Launcher::run(const Program& program) {
  if (program.launches().size() < kFewestGraphLaunches) return launch_each(program);
  const auto found = std::ranges::find(seen_, program, &Seen::program);
  if (found == seen_.end()) {
    launch_each(program);
    return remember(program);
  }
  seen_.splice(seen_.begin(), seen_, found);
  if (!found->graph) found->graph = capture(program);
  if (found->graph) return require(cudaGraphLaunch(found->graph.get(), stream_), "starting a step");
  seen_.clear();
  seen_launches_ = 0;
  launch_each(program);
}

// The limit belongs to the kernel, not to the launch, so it is raised once and all the way.
void Launcher::allow_shared_memory(const Program::Launch& launch) {
  if (launch.geometry.shared_bytes == 0 || !allowed_kernels_.insert(launch.kernel).second) return;
  cudaFuncAttributes attributes{};
  require(cudaFuncGetAttributes(&attributes, launch.kernel), "loading a kernel");
  require(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               shared_bytes_ - static_cast<int>(attributes.sharedSizeBytes)),
          "giving a kernel its shared memory");
}

void Launcher::launch_each(const Program& program) {
  for (const Program::Launch& launch : program.launches()) {
    allow_shared_memory(launch);
    const auto& [blocks, threads, shared_bytes] = launch.geometry;
    void* arguments[] = {const_cast<void*>(program.parameters(launch))};
    require(cudaLaunchKernel(launch.kernel, dim3(blocks.x, blocks.y, blocks.z), dim3(threads),
                             arguments, shared_bytes, stream_),
            "launching a kernel");
  }
}

void Launcher::remember(const Program& program) {
  seen_.push_front({program, nullptr});
  seen_launches_ += program.launches().size();
  while (seen_launches_ > kMostSeenLaunches) {
    seen_launches_ -= seen_.back().program.launches().size();
    seen_.pop_back();
  }
}

// The program has run before, so its kernels are loaded and nothing but launches is captured.
Launcher::Graph Launcher::capture(const Program& program) {
  require(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "capturing a step");
  launch_each(program);
  cudaGraph_t captured = nullptr;
  require(cudaStreamEndCapture(stream_, &captured), "capturing a step");
  cudaGraphExec_t graph = nullptr;
  const cudaError_t status = cudaGraphInstantiateWithFlags(&graph, captured, 0);
  cudaGraphDestroy(captured);
  if (is_out_of_memory(status)) return nullptr;
  require(status, "building a step's graph");
  return Graph(graph);
}

}  // namespace ternd::cuda
