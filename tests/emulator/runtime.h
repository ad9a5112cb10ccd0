#pragma once

// What the files that emulate the runtime's calls share.

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tests/emulator/device.h"

namespace ternd::emulator {

using Queue = std::deque<std::function<void()>>;

// A stream's work, which runs as late as CUDA allows, so that a missing wait shows.
struct Line {
  int card = 0;
  Queue work;
  int64_t done = 0;

  int64_t given() const { return done + std::ssize(work); }
};

}  // namespace ternd::emulator

struct CUgraph_st {
  int card = 0;
  ternd::emulator::Queue work;
  std::vector<bool> early_starts;  // of each launch
  bool is_spoiled = false;
};

struct CUstream_st {
  std::shared_ptr<ternd::emulator::Line> line;
  std::optional<CUgraph_st> capture;
};

// It has happened once so much of the line's work is done.
struct CUevent_st {
  int card = 0;
  std::shared_ptr<ternd::emulator::Line> line;
  int64_t count = 0;
};

namespace ternd::emulator {

inline thread_local cudaStream_t capturing = nullptr;

cudaError_t health();
cudaError_t remember(cudaError_t error);  // for cudaGetLastError
cudaError_t spoil_capture();
size_t free_bytes();  // of the current card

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

// CUDA lets some calls use the stream of a card that is not current. Here none may.
template <typename Body>
cudaError_t stream_call(cudaStream_t stream, Body body) {
  return call(
      [&] { return stream->line->card == current_card ? body() : cudaErrorInvalidResourceHandle; });
}

}  // namespace ternd::emulator
