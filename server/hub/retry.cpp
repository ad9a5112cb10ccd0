#include "server/hub/retry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <thread>

namespace ternd::hub {
namespace {

using std::chrono::milliseconds;

constexpr int kRetries = 3;
constexpr milliseconds kFirstPause{500};
constexpr milliseconds kLongestBackOff = std::chrono::minutes(1);
// Twice the window over which huggingface.co counts requests.
constexpr milliseconds kLongestWait = std::chrono::minutes(10);
constexpr milliseconds kProgressStep{1000};

// The failures since an attempt last got further.
struct Streak {
  int failures = 0;  // other than a busy hub's refusals
  milliseconds back_off = kFirstPause;
  milliseconds waited{};

  // The pause before the next attempt, or nothing if there is to be none.
  std::optional<milliseconds> pause_after(const TransientError& error, Patience patience) {
    milliseconds pause = std::exchange(back_off, std::min(2 * back_off, kLongestBackOff));
    if (const auto* busy = dynamic_cast<const BusyError*>(&error)) {
      pause = std::max<milliseconds>(pause, busy->wait);
    } else {
      ++failures;
    }
    if (patience == Patience::kEndless) return std::min(pause, kLongestWait);
    waited += pause;
    if (patience == Patience::kNone || failures > kRetries || waited > kLongestWait) return {};
    return pause;
  }
};

}  // namespace

void Retrier::run(const std::string& action, const std::function<void()>& attempt,
                  const std::function<int64_t()>& reached) const {
  int64_t furthest = reached();
  for (Streak streak;;) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (reached() > furthest) {
        furthest = reached();
        streak = {};
      }
      const std::string message = fmt::format("cannot {}: {}", action, error.what());
      const auto pause = streak.pause_after(error, patience_);
      if (!pause) throw TransientError(message);
      spdlog::log(*pause > kFirstPause ? spdlog::level::warn : spdlog::level::debug,
                  "{}; trying again in {} s", message, static_cast<double>(pause->count()) / 1000);
      wait_for(*pause);
    } catch (const Error& error) {
      fail("cannot {}: {}", action, error.what());
    }
  }
}

void Retrier::wait_for(milliseconds pause) const {
  for (milliseconds done{}; done < pause; done += kProgressStep) {
    progress_(kWaitingTask, done.count(), pause.count());
    std::this_thread::sleep_for(std::min(kProgressStep, pause - done));
  }
  progress_(kWaitingTask, pause.count(), pause.count());
}

}  // namespace ternd::hub
