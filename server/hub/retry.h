#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "server/hub/http_get.h"
#include "server/hub/remote_file.h"

namespace ternd::hub {

// The hub is working, but asks us to try again later.
class BusyError : public TransientError {
 public:
  BusyError(const std::string& message, std::chrono::seconds asked)
      : TransientError(message), wait(asked) {}

  std::chrono::seconds wait;  // 0 if it names no time
};

enum class Patience {
  kNone,     // one attempt
  kLimited,  // a few seconds for a failure, and ten minutes for a hub that is busy
  kEndless,
};

class Retrier {
 public:
  // `progress` is told how far each wait has come.
  Retrier(Patience patience, Progress progress)
      : patience_(patience), progress_(std::move(progress)) {}

  // Repeats an attempt that throws a TransientError, and throws one itself when patience runs out.
  // An attempt that gets further, as `reached` measures it, renews that patience.
  void run(const std::string& action, const std::function<void()>& attempt,
           const std::function<int64_t()>& reached) const;

 private:
  void wait_for(std::chrono::milliseconds pause) const;

  Patience patience_;
  Progress progress_;
};

}  // namespace ternd::hub
