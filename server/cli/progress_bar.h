#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ternd {

// One line on standard error, erased on completion or destruction. Shows nothing unless standard
// error is a terminal.
class ProgressBar {
 public:
  using Observer = std::function<void(std::string_view label, double fraction)>;

  // `observer` is told of each update of every bar, even where standard error is no terminal.
  static void observe_all(Observer observer);

  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  const std::string& label() const { return label_; }

  void update(double fraction);

  // Also shows the sizes and the speed.
  void update_bytes(int64_t done, int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  void draw(double fraction, std::string_view detail);
  void erase();

  std::string label_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> drawn_at_;
  std::optional<int64_t> first_bytes_;  // a resumed download does not start at 0
};

}  // namespace ternd
