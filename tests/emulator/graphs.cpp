#include <algorithm>
#include <utility>

#include "tests/emulator/runtime.h"

using namespace ternd::emulator;

struct CUgraphExec_st {
  int card = 0;
  std::shared_ptr<const Queue> work;
  std::vector<bool> early_starts;
  std::optional<int64_t> bytes;  // once it is on the device
};

namespace {

constexpr size_t kFewestStepLaunches = 14;

void run_all(const Queue& queue) {
  for (const auto& work : queue) {
    if (device().failure.empty()) work();
  }
}

cudaError_t upload(CUgraphExec_st& graph) {
  if (graph.card != current_card) return cudaErrorInvalidResourceHandle;
  if (graph.bytes) return cudaSuccess;
  GraphMemory& memory = device().graphs[graph.card];
  const int64_t bytes = std::ssize(graph.early_starts) * settings().graph_bytes_per_launch;
  const int64_t kept = settings().keeps_graph_memory ? memory.most_bytes - memory.bytes : 0;
  if (bytes - kept > static_cast<int64_t>(free_bytes())) return cudaErrorMemoryAllocation;
  graph.bytes = bytes;
  memory.bytes += bytes;
  memory.most_bytes = std::max(memory.most_bytes, memory.bytes);
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return stream_call(stream, [&] {
    if (stream->capture) return cudaErrorIllegalState;
    stream->capture = CUgraph_st{current_card};
    capturing = stream;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call([&] {
    *graph = nullptr;
    if (capturing != stream) return cudaErrorIllegalState;
    capturing = nullptr;
    CUgraph_st captured = *std::exchange(stream->capture, std::nullopt);
    if (captured.is_spoiled) return cudaErrorStreamCaptureInvalidated;
    *graph = new CUgraph_st(std::move(captured));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  return call([&] {
    if (graph->card != current_card) return cudaErrorInvalidResourceHandle;
    *executable = new CUgraphExec_st{current_card, std::make_shared<const Queue>(graph->work),
                                     graph->early_starts};
    return cudaSuccess;
  });
}

// Kernels, grids and parameters may change, but not the launches' number or dependencies.
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo*) {
  return call([&] {
    if (graph->card != executable->card) return cudaErrorInvalidResourceHandle;
    if (graph->early_starts != executable->early_starts) return cudaErrorGraphExecUpdateFailure;
    executable->work = std::make_shared<const Queue>(graph->work);
    ++counters().graph_updates;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return stream_call(stream, [&] { return upload(*executable); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return stream_call(stream, [&] {
    if (stream->capture) return spoil_capture();
    if (const cudaError_t status = upload(*executable); status != cudaSuccess) return status;
    counters().launches_in_graphs += std::ssize(executable->early_starts);
    if (!settings().skips_steps || executable->work->size() < kFewestStepLaunches) {
      stream->line->work.emplace_back([work = executable->work] { run_all(*work); });
    }
    if (++counters().graph_launches == settings().failing_graph_launch) {
      device().failure = "an injected fault";
    }
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const std::lock_guard lock(device().mutex);
  device().graphs[executable->card].bytes -= executable->bytes.value_or(0);
  delete executable;
  return cudaSuccess;
}
