#include "tests/emulator/runtime.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <string_view>
#include <utility>

#include "tests/emulator/scheduler.h"

using namespace ternd::emulator;

namespace {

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
    TERND_ERROR_TEXT(cudaErrorInvalidResourceHandle, "it belongs to another card"),
    TERND_ERROR_TEXT(cudaErrorIllegalState, "not possible in the present state"),
    TERND_ERROR_TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
    TERND_ERROR_TEXT(cudaErrorSystemDriverMismatch, "the driver's parts do not match"),
    TERND_ERROR_TEXT(cudaErrorStreamCaptureUnsupported, "not permitted during a capture"),
    TERND_ERROR_TEXT(cudaErrorStreamCaptureInvalidated, "an earlier error spoiled the capture"),
    TERND_ERROR_TEXT(cudaErrorGraphExecUpdateFailure, "the graph cannot be updated so"),
};

thread_local cudaError_t last_error = cudaSuccess;

int card_count() { return 1 + static_cast<int>(settings().more_cards.size()); }

Card card_at(int index) {
  const Settings& set = settings();
  Card card = index > 0
                  ? set.more_cards.at(index - 1)
                  : Card{set.memory_bytes, set.multiprocessors, set.architecture, set.shared_bytes};
  if (card.architecture == 0) card.architecture = TERND_EMULATE_CUDA;
  if (set.condition == Condition::kTooOld) card.architecture = 61;
  if (card.shared_bytes == 0) {
    card.shared_bytes = (card.architecture < 80 ? 64 : card.architecture == 90 ? 227 : 99) << 10;
  }
  return card;
}

std::set<cudaStream_t>& streams() {
  static auto* all = new std::set<cudaStream_t>;
  return *all;
}

const ErrorText& text_of(cudaError_t error) {
  return *std::find_if(std::begin(kErrorTexts), std::end(kErrorTexts),
                       [error](const ErrorText& text) { return text.error == error; });
}

template <typename Body>
cudaError_t device_call(int index, Body body) {
  return call([&] { return index >= 0 && index < card_count() ? body() : cudaErrorInvalidDevice; });
}

template <typename Body>
cudaError_t kernel_call(const void* function, Body body) {
  return call([&] {
    if (settings().condition == Condition::kTooOld) return cudaErrorNoKernelImageForDevice;
    Kernel* kernel = device().kernels.find(function);
    return kernel == nullptr ? cudaErrorInvalidDeviceFunction : body(*kernel);
  });
}

void add_work(cudaStream_t stream, std::function<void()> work) {
  (stream->capture ? stream->capture->work : stream->line->work).push_back(std::move(work));
}

void run_until(Line& line, int64_t count) {
  for (; line.done < count; ++line.done) {
    const std::function<void()> work = std::move(line.work.front());
    line.work.pop_front();
    device().memory.show_only(line.card);
    if (device().failure.empty()) work();
  }
}

void drain(cudaStream_t stream) {
  run_until(*stream->line, stream->line->given());
  if (settings().hides_memory) device().memory.show_only(Memory::kNoCard);
}

bool is_on_another_card(const Memory::Allocation* allocation) {
  return allocation != nullptr && allocation->kind == Memory::Kind::kDevice &&
         allocation->card != current_card;
}

cudaError_t synchronize(cudaStream_t stream) {
  if (stream->capture) return spoil_capture();
  drain(stream);
  if (++counters().synchronizations == settings().failing_synchronization) {
    device().failure = "an injected fault";
  }
  return cudaSuccess;
}

cudaError_t allocate(Memory::Kind kind, void** pointer, size_t bytes) {
  return call([&] {
    *pointer = nullptr;
    if (capturing != nullptr) return spoil_capture();
    if (bytes == 0) return cudaSuccess;
    if (kind == Memory::Kind::kDevice && bytes > free_bytes()) return cudaErrorMemoryAllocation;
    ++counters().allocations;
    if (settings().hides_memory) device().memory.show_only(Memory::kNoCard);
    *pointer = device().memory.allocate(kind, current_card, bytes);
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

namespace ternd::emulator {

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

cudaError_t spoil_capture() {
  capturing->capture->is_spoiled = true;
  return cudaErrorStreamCaptureUnsupported;
}

size_t free_bytes() {
  const auto total = static_cast<size_t>(card_at(current_card).memory_bytes);
  const GraphMemory& graphs = device().graphs[current_card];
  const int64_t graph_bytes = settings().keeps_graph_memory ? graphs.most_bytes : graphs.bytes;
  return total - std::min<size_t>(total, device().memory.device_bytes(current_card) + graph_bytes);
}

}  // namespace ternd::emulator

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
    *count = card_count();
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  return device_call(index, [&] {
    *properties = {"Emulated GPU", static_cast<size_t>(card_at(index).memory_bytes)};
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int index) {
  return device_call(index, [&] {
    const Card card = card_at(index);
    switch (attribute) {
      case cudaDevAttrMultiProcessorCount: *value = card.multiprocessors; break;
      case cudaDevAttrMemoryClockRate: *value = 1'000'000; break;  // kHz
      case cudaDevAttrGlobalMemoryBusWidth: *value = 64; break;
      case cudaDevAttrComputeCapabilityMajor: *value = card.architecture / 10; break;
      case cudaDevAttrComputeCapabilityMinor: *value = card.architecture % 10; break;
      case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = card.shared_bytes; break;
      case cudaDevAttrKernelExecTimeout: *value = settings().drives_display ? 1 : 0; break;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int index) {
  return device_call(index, [&] {
    current_card = index;
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *free = free_bytes();
    *total = card_at(current_card).memory_bytes;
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
    streams().insert(*stream = new CUstream_st{std::make_shared<Line>(Line{current_card})});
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
  return stream_call(stream, [&] { return synchronize(stream); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return stream_call(stream, [&] {
    if (bytes == 0) return cudaSuccess;
    const Memory::Allocation* source = device().memory.find(from);
    const Memory::Allocation* target = device().memory.find(to);
    if ((source != nullptr && !source->holds(from, bytes)) ||
        (target != nullptr && !target->holds(to, bytes))) {
      return cudaErrorInvalidValue;
    }
    if (is_on_another_card(source) || is_on_another_card(target))
      return cudaErrorInvalidResourceHandle;
    if (stream->capture && (source == nullptr || target == nullptr)) return spoil_capture();
    if (source == nullptr || target == nullptr) ++counters().pageable_copies;
    if (source == nullptr) {
      add_work(stream, [to, read = std::string(static_cast<const char*>(from), bytes)] {
        std::memcpy(to, read.data(), read.size());
      });
    } else {
      const bool is_download = target == nullptr || target->kind == Memory::Kind::kPinned;
      add_work(stream, [=] {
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

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return call([&] {
    *event = new CUevent_st{current_card};
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return stream_call(stream, [&] {
    if (event->card != current_card) return cudaErrorInvalidResourceHandle;
    if (stream->capture) return spoil_capture();
    *event = {current_card, stream->line, stream->line->given()};
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return stream_call(stream, [&] {
    if (stream->capture) return spoil_capture();
    if (event->line) add_work(stream, [record = *event] { run_until(*record.line, record.count); });
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return kernel_call(function, [&](const Kernel& kernel) {
    *attributes = {kernel.static_shared_bytes,
                   static_cast<int>(kernel.dynamic_shared_limits[current_card]),
                   kernel.most_threads};
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute, int value) {
  return kernel_call(function, [&](Kernel& kernel) {
    if (value < 0 ||
        static_cast<int>(kernel.static_shared_bytes) + value > card_at(current_card).shared_bytes) {
      return cudaErrorInvalidValue;
    }
    kernel.dynamic_shared_limits[current_card] = value;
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
    if (stream->line->card != current_card) return cudaErrorInvalidResourceHandle;
    if (!is_possible(blocks, threads)) return cudaErrorInvalidConfiguration;
    if (static_cast<int>(threads.x) > kernel.most_threads ||
        kernel.parameter_bytes > kMostParameterBytes ||
        shared_bytes > kernel.dynamic_shared_limits[current_card] ||
        kernel.static_shared_bytes > kSharedBytesUnasked ||
        (starts_early && card_at(current_card).architecture < 90)) {
      return cudaErrorInvalidValue;
    }
    Launch launch{&kernel, blocks, static_cast<int>(threads.x), shared_bytes, starts_early};
    launch.parameters.resize(kernel.parameter_bytes / sizeof(std::max_align_t) + 1);
    std::memcpy(launch.parameters.data(), arguments[0], kernel.parameter_bytes);
    add_work(stream, [frozen = std::move(launch)] {
      if (!settings().skips_kernels) device().failure = run(frozen);
    });
    if (stream->capture) stream->capture->early_starts.push_back(starts_early);
    if (starts_early) ++counters().early_launches;
    if (!stream->capture) ++counters().kernel_launches;
    return cudaSuccess;
  });
}
