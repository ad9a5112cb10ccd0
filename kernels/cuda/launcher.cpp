#include "kernels/cuda/launcher.h"

#include <algorithm>

#include "kernels/cuda/status.h"

namespace ternd::cuda {
namespace {

// Launching a graph costs about as much as launching this many kernels.
constexpr size_t kFewestGraphLaunches = 4;

// The launches that kGraphBytes holds with the driver that is known to charge most. Memory that
// another program takes while a graph is being built counts for the graph, and must not shrink the
// cache to nothing.
constexpr size_t kLeastGraphLaunches = Launcher::kGraphBytes / (64 << 10);

// A graph that so many runs have not used gives way to a program of another topology.
constexpr int64_t kStaleRuns = 1024;

constexpr size_t kMostSeen = 8192;

}  // namespace

void Launcher::run(const Program& program) {
  if (program.launches().size() >= kFewestGraphLaunches && find_graph(program)) {
    graphs_.front().last_run = ++runs_;
    return require(cudaGraphLaunch(graphs_.front().executable.get(), stream_), "starting a step");
  }
  allow_shared_memory(program);
  launch_each(program);
}

bool Launcher::drop_graphs() {
  if (graphs_.empty()) return false;
  drop_oldest(graph_launches_);
  graph_bytes_ = 0;
  most_graph_launches_ = kMostGraphLaunches;
  return true;
}

bool Launcher::find_graph(const Program& program) {
  const auto same = std::ranges::find(graphs_, program, &Graph::program);
  if (same != graphs_.end()) {
    graphs_.splice(graphs_.begin(), graphs_, same);
    return true;
  }
  const uint64_t topology = program.topology();
  const bool recurs = has_seen(program.fingerprint());
  if (!has_seen(topology)) return false;
  const auto alike =
      std::ranges::find(graphs_.rbegin(), graphs_.rend(), topology, &Graph::topology);
  const auto is_stale = [&](const Graph& graph) { return runs_ - graph.last_run > kStaleRuns; };
  const bool takes_over = alike != graphs_.rend() && (!recurs || is_stale(*alike) ||
                                                      !(is_stale(graphs_.back()) || has_room()));
  return (takes_over && update_graph(std::next(alike).base(), program)) ||
         add_graph(program, topology);
}

// A launch of the graph that is still in flight keeps its old parameters.
bool Launcher::update_graph(std::list<Graph>::iterator graph, const Program& program) {
  cudaGraphExecUpdateResultInfo result{};
  const cudaError_t status =
      cudaGraphExecUpdate(graph->executable.get(), capture(program).get(), &result);
  if (status == cudaErrorGraphExecUpdateFailure || is_out_of_memory(status)) {
    cudaGetLastError();
    graphs_.splice(graphs_.end(), graphs_, graph);
    drop_oldest(1);
    return false;
  }
  require(status, "updating a step's graph");
  graph->program = program;
  graphs_.splice(graphs_.begin(), graphs_, graph);
  return true;
}

// If graphs have used up their memory, the new graph replaces at least as many launches as it has.
bool Launcher::add_graph(const Program& program, uint64_t topology) {
  const int64_t free_before = free_device_bytes();
  if (!has_room()) drop_oldest(program.launches().size());
  cudaGraphExec_t built = nullptr;
  cudaError_t status = cudaGraphInstantiateWithFlags(&built, capture(program).get(), 0);
  Executable executable(status == cudaSuccess ? built : nullptr);
  // A driver may otherwise take the memory only at the first launch.
  if (status == cudaSuccess) status = cudaGraphUpload(built, stream_);
  const bool fits = !is_out_of_memory(status);
  if (fits) {
    require(status, "building a step's graph");
    graphs_.push_front({program, topology, std::move(executable), runs_});
    graph_launches_ += program.launches().size();
  } else {
    executable.reset();
    drop_oldest(graph_launches_);
  }
  const int64_t taken = free_before - free_device_bytes();
  graph_bytes_ = std::max<int64_t>(graph_bytes_ + taken, 0);
  if (fits && taken > 0 && graph_bytes_ >= kGraphBytes) {
    most_graph_launches_ = std::clamp(graph_launches_, kLeastGraphLaunches, most_graph_launches_);
  }
  return fits;
}

// Also records the hash as seen.
bool Launcher::has_seen(uint64_t hash) {
  if (seen_.size() >= kMostSeen) seen_.clear();
  return !seen_.insert(hash).second;
}

bool Launcher::has_room() const {
  return graph_launches_ < most_graph_launches_ && free_device_bytes() >= kLeastFreeBytes;
}

void Launcher::drop_oldest(size_t launches) {
  const size_t kept = graph_launches_ - std::min(launches, graph_launches_);
  for (; graph_launches_ > kept; graphs_.pop_back()) {
    graph_launches_ -= graphs_.back().program.launches().size();
  }
}

// The limit belongs to the kernel, not to the launch, so it is raised once and all the way.
void Launcher::allow_shared_memory(const Program& program) {
  for (const Program::Launch& launch : program.launches()) {
    if (launch.geometry.shared_bytes == 0 || !allowed_kernels_.insert(launch.kernel).second)
      continue;
    cudaFuncAttributes attributes{};
    require(cudaFuncGetAttributes(&attributes, launch.kernel), "loading a kernel");
    require(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 shared_bytes_ - static_cast<int>(attributes.sharedSizeBytes)),
            "giving a kernel its shared memory");
  }
}

void Launcher::launch_each(const Program& program) {
  cudaLaunchAttribute early_start{};
  early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early_start.val.programmaticStreamSerializationAllowed = 1;
  for (const Program::Launch& launch : program.launches()) {
    const auto& [blocks, threads, shared_bytes, starts_early] = launch.geometry;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(blocks.x, blocks.y, blocks.z);
    config.blockDim = dim3(threads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = stream_;
    config.attrs = &early_start;
    config.numAttrs = starts_early ? 1 : 0;
    void* arguments[] = {const_cast<void*>(program.parameters(launch))};
    require(cudaLaunchKernelExC(&config, launch.kernel, arguments), "launching a kernel");
  }
}

Launcher::Captured Launcher::capture(const Program& program) {
  allow_shared_memory(program);
  require(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "capturing a step");
  launch_each(program);
  cudaGraph_t captured = nullptr;
  require(cudaStreamEndCapture(stream_, &captured), "capturing a step");
  return {captured, cudaGraphDestroy};
}

}  // namespace ternd::cuda
