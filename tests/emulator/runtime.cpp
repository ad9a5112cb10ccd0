#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "tests/emulator/control.h"
#include "tests/emulator/device.h"
#include "tests/emulator/scheduler.h"

using namespace ternd::emulator;

// Work runs as late as CUDA allows, so that a missing wait shows.
using Queue = std::vector<std::function<void()>>;

struct CUgraph_st {
  Queue work;
  std::vector<bool> early_starts;  // of each launch
  bool is_spoiled = false;
};

struct CUgraphExec_st {
  std::shared_ptr<const Queue> work;
  std::vector<bool> early_starts;
  std::optional<int64_t> bytes;  // once it is on the device
};

struct CUstream_st {
  Queue work;
  std::optional<CUgraph_st> capture;
};

namespace {

constexpr size_t kFewestStepLaunches = 14;
constexpr size_t kMostParameterBytes = 4096;
constexpr unsigned kMostBlocksInYOrZ = 65535;

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* meaning;
};

#define TERND_ERROR_TEXT(error, meaning) \
  { error, #error, meaning }
constexpr ErrorText kErrorTexts[] = {
    TERND_ERROR_TEXT(cudaSuccess, "no error"),
    TERND_ERROR_TEXT(cudaErrorInvalidValue, "invalid argument"),
    TERND_ERROR_TEXT(cudaErrorMemoryAllocation, "out of memory"),
    TERND_ERROR_TEXT(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    TERND_ERROR_TEXT(cudaErrorInsufficientDriver, "the driver is too old for the runtime"),
    TERND_ERROR_TEXT(cudaErrorInvalidDeviceFunction, "invalid device function"),
    TERND_ERROR_TEXT(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    TERND_ERROR_TEXT(cudaErrorInvalidDevice, "invalid device ordinal"),
    TERND_ERROR_TEXT(cudaErrorNoKernelImageForDevice, "no kernel image for the device"),
    TERND_ERROR_TEXT(cudaErrorIllegalState, "not possible in the present state"),
    TERND_ERROR_TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
    TERND_ERROR_TEXT(cudaErrorSystemDriverMismatch, "the driver's parts do not match"),
    TERND_ERROR_TEXT(cudaErrorStreamCaptureUnsupported, "not permitted during a capture"),
    TERND_ERROR_TEXT(cudaErrorStreamCaptureInvalidated, "an earlier error spoiled the capture"),
    TERND_ERROR_TEXT(cudaErrorGraphExecUpdateFailure, "the graph cannot be updated so"),
};

thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaStream_t capturing = nullptr;

int architecture() {
  if (settings().condition == Condition::kTooOld) return 61;
  return settings().architecture > 0 ? settings().architecture : TERND_EMULATE_CUDA;
}

int most_shared_bytes() {
  if (settings().shared_bytes > 0) return settings().shared_bytes;
  return (architecture() < 80 ? 64 : architecture() == 90 ? 227 : 99) << 10;
}

std::set<cudaStream_t>& streams() {
  static auto* all = new std::set<cudaStream_t>;
  return *all;
}

const ErrorText& text_of(cudaError_t error) {
  return *std::find_if(std::begin(kErrorTexts), std::end(kErrorTexts),
                       [error](const ErrorText& text) { return text.error == error; });
}

cudaError_t health() {
  switch (settings().condition) {
    case Condition::kAbsent: return cudaErrorNoDevice;
    case Condition::kNoDriver: return cudaErrorInsufficientDriver;
    case Condition::kBroken: return cudaErrorSystemDriverMismatch;
    default: return device().failure.empty() ? cudaSuccess : cudaErrorLaunchFailure;
  }
}

cudaError_t remember(cudaError_t error) {
  if (error != cudaSuccess) last_error = error;
  return error;
}

// A call that releases something does so even on a failed device, as the end of the process would.
template <typename Body>
cudaError_t release_call(Body body) {
  const std::lock_guard lock(device().mutex);
  const cudaError_t error = body();
  return remember(error == cudaSuccess ? health() : error);
}

template <typename Body>
cudaError_t call(Body body) {
  return release_call([&] { return health() == cudaSuccess ? body() : health(); });
}

template <typename Body>
cudaError_t device_call(int index, Body body) {
  return call([&] { return index == 0 ? body() : cudaErrorInvalidDevice; });
}

template <typename Body>
cudaError_t kernel_call(const void* function, Body body) {
  return call([&] {
    if (settings().condition == Condition::kTooOld) return cudaErrorNoKernelImageForDevice;
    Kernel* kernel = device().kernels.find(function);
    return kernel == nullptr ? cudaErrorInvalidDeviceFunction : body(*kernel);
  });
}

cudaError_t spoil_capture() {
  capturing->capture->is_spoiled = true;
  return cudaErrorStreamCaptureUnsupported;
}

Queue& queue_of(cudaStream_t stream) {
  return stream->capture ? stream->capture->work : stream->work;
}

void run_all(const Queue& queue) {
  for (const auto& work : queue) {
    if (device().failure.empty()) work();
  }
}

void drain(cudaStream_t stream) {
  if (stream->work.empty()) return;
  device().memory.set_hidden(false);
  run_all(std::exchange(stream->work, {}));
  device().memory.set_hidden(settings().hides_memory);
}

cudaError_t synchronize(cudaStream_t stream) {
  if (stream->capture) return spoil_capture();
  drain(stream);
  if (++counters().synchronizations == settings().failing_synchronization) {
    device().failure = "an injected fault";
  }
  return cudaSuccess;
}

size_t free_bytes() {
  const auto total = static_cast<size_t>(settings().memory_bytes);
  const int64_t graph_bytes =
      settings().keeps_graph_memory ? device().most_graph_bytes : device().graph_bytes;
  return total - std::min<size_t>(total, device().memory.device_bytes() + graph_bytes);
}

cudaError_t upload(CUgraphExec_st& graph) {
  if (graph.bytes) return cudaSuccess;
  const int64_t bytes = std::ssize(graph.early_starts) * settings().graph_bytes_per_launch;
  const int64_t kept =
      settings().keeps_graph_memory ? device().most_graph_bytes - device().graph_bytes : 0;
  if (bytes - kept > static_cast<int64_t>(free_bytes())) return cudaErrorMemoryAllocation;
  graph.bytes = bytes;
  device().graph_bytes += bytes;
  device().most_graph_bytes = std::max(device().most_graph_bytes, device().graph_bytes);
  return cudaSuccess;
}

cudaError_t allocate(Memory::Kind kind, void** pointer, size_t bytes) {
  return call([&] {
    *pointer = nullptr;
    if (capturing != nullptr) return spoil_capture();
    if (bytes == 0) return cudaSuccess;
    if (kind == Memory::Kind::kDevice && bytes > free_bytes()) return cudaErrorMemoryAllocation;
    ++counters().allocations;
    device().memory.set_hidden(settings().hides_memory);
    *pointer = device().memory.allocate(kind, bytes);
    return *pointer == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t release(Memory::Kind kind, void* pointer) {
  return release_call([&] {
    if (pointer == nullptr) return cudaSuccess;
    if (capturing != nullptr) return spoil_capture();
    for (cudaStream_t stream : streams()) drain(stream);
    return device().memory.release(kind, pointer) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

bool is_possible(dim3 blocks, dim3 threads) {
  return blocks.x > 0 && blocks.x <= INT32_MAX && blocks.y > 0 && blocks.y <= kMostBlocksInYOrZ &&
         blocks.z > 0 && blocks.z <= kMostBlocksInYOrZ && threads.x > 0 &&
         threads.x <= kMostThreads && threads.y == 1 && threads.z == 1;
}

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) {
  const std::lock_guard lock(device().mutex);
  const bool is_known = error == cudaErrorLaunchFailure && !device().failure.empty();
  return is_known ? device().failure.c_str() : text_of(error).meaning;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = settings().condition == Condition::kNoDriver ? 0 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&] {
    *count = 1;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return device_call(index, [&] {
    *properties = {"Emulated GPU", static_cast<size_t>(settings().memory_bytes)};
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  return device_call(index, [&] {
    switch (attribute) {
      case cudaDevAttrMultiProcessorCount: *value = settings().multiprocessors; break;
      case cudaDevAttrMemoryClockRate: *value = 1'000'000; break;  // kHz
      case cudaDevAttrGlobalMemoryBusWidth: *value = 64; break;
      case cudaDevAttrComputeCapabilityMajor: *value = architecture() / 10; break;
      case cudaDevAttrComputeCapabilityMinor: *value = architecture() % 10; break;
      case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = most_shared_bytes(); break;
      case cudaDevAttrKernelExecTimeout: *value = settings().drives_display ? 1 : 0; break;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int index) {
  return device_call(index, [] { return cudaSuccess; });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *free = free_bytes();
    *total = settings().memory_bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(Memory::Kind::kDevice, pointer, bytes);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  if (static_cast<int64_t>(bytes) > settings().pinnable_bytes) return cudaErrorInvalidValue;
  return allocate(Memory::Kind::kPinned, pointer, bytes);
}

cudaError_t cudaFree(void* pointer) { return release(Memory::Kind::kDevice, pointer); }
cudaError_t cudaFreeHost(void* pointer) { return release(Memory::Kind::kPinned, pointer); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return call([&] {
    streams().insert(*stream = new CUstream_st);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return release_call([&] {
    if (streams().erase(stream) == 0) return cudaErrorInvalidValue;
    if (capturing == stream) capturing = nullptr;
    drain(stream);
    delete stream;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] { return synchronize(stream); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return call([&] {
    if (bytes == 0) return cudaSuccess;
    const Memory::Allocation* source = device().memory.find(from);
    const Memory::Allocation* target = device().memory.find(to);
    if ((source != nullptr && !source->holds(from, bytes)) ||
        (target != nullptr && !target->holds(to, bytes))) {
      return cudaErrorInvalidValue;
    }
    if (stream->capture && (source == nullptr || target == nullptr)) return spoil_capture();
    if (source == nullptr || target == nullptr) ++counters().pageable_copies;
    if (source == nullptr) {
      queue_of(stream).emplace_back(
          [to, read = std::string(static_cast<const char*>(from), bytes)] {
            std::memcpy(to, read.data(), read.size());
          });
    } else {
      const bool is_download = target == nullptr || target->kind == Memory::Kind::kPinned;
      queue_of(stream).emplace_back([=] {
        std::memcpy(to, from, bytes);
        if (!is_download) return;
        const std::string_view copied(static_cast<const char*>(to), bytes);
        counters().download_digest =
            31 * counters().download_digest + std::hash<std::string_view>()(copied);
      });
    }
    return target == nullptr ? synchronize(stream) : cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return kernel_call(function, [&](const Kernel& kernel) {
    *attributes = {kernel.static_shared_bytes, static_cast<int>(kernel.dynamic_shared_limit),
                   kernel.most_threads};
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute, int value) {
  return kernel_call(function, [&](Kernel& kernel) {
    if (value < 0 || static_cast<int>(kernel.static_shared_bytes) + value > most_shared_bytes()) {
      return cudaErrorInvalidValue;
    }
    kernel.dynamic_shared_limit = value;
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  const dim3 blocks = config->gridDim;
  const dim3 threads = config->blockDim;
  const size_t shared_bytes = config->dynamicSmemBytes;
  cudaStream_t stream = config->stream;
  const bool starts_early =
      config->numAttrs > 0 && config->attrs->val.programmaticStreamSerializationAllowed != 0;
  return kernel_call(function, [&](const Kernel& kernel) {
    if (!is_possible(blocks, threads)) return cudaErrorInvalidConfiguration;
    if (static_cast<int>(threads.x) > kernel.most_threads ||
        kernel.parameter_bytes > kMostParameterBytes ||
        shared_bytes > kernel.dynamic_shared_limit ||
        kernel.static_shared_bytes > kSharedBytesUnasked || (starts_early && architecture() < 90)) {
      return cudaErrorInvalidValue;
    }
    Launch launch{&kernel, blocks, static_cast<int>(threads.x), shared_bytes, starts_early};
    launch.parameters.resize(kernel.parameter_bytes / sizeof(std::max_align_t) + 1);
    std::memcpy(launch.parameters.data(), arguments[0], kernel.parameter_bytes);
    queue_of(stream).emplace_back([frozen = std::move(launch)] {
      if (!settings().skips_kernels) device().failure = run(frozen);
    });
    if (stream->capture) stream->capture->early_starts.push_back(starts_early);
    if (starts_early) ++counters().early_launches;
    if (!stream->capture) ++counters().kernel_launches;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return call([&] {
    if (stream->capture) return cudaErrorIllegalState;
    stream->capture.emplace();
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
    *executable =
        new CUgraphExec_st{std::make_shared<const Queue>(graph->work), graph->early_starts};
    return cudaSuccess;
  });
}

// Kernels, grids and parameters may change, but not the launches' number or dependencies.
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo*) {
  return call([&] {
    if (graph->early_starts != executable->early_starts) return cudaErrorGraphExecUpdateFailure;
    executable->work = std::make_shared<const Queue>(graph->work);
    ++counters().graph_updates;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t) {
  return call([&] { return upload(*executable); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    if (stream->capture) return spoil_capture();
    if (const cudaError_t status = upload(*executable); status != cudaSuccess) return status;
    counters().launches_in_graphs += std::ssize(executable->early_starts);
    if (!settings().skips_steps || executable->work->size() < kFewestStepLaunches) {
      stream->work.emplace_back([work = executable->work] { run_all(*work); });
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
  device().graph_bytes -= executable->bytes.value_or(0);
  delete executable;
  return cudaSuccess;
}
