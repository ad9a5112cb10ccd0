#include "server/cli/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "engine/base/values.h"
#include "server/base/process.h"

namespace ternd {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr size_t kBarColumns = 20;
constexpr const char* kEraseLine = "\r\033[K";

ProgressBar::Observer progress_observer;

}  // namespace

void ProgressBar::observe_all(Observer observer) { progress_observer = std::move(observer); }

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), on_terminal_(is_terminal(stderr)) {}

ProgressBar::~ProgressBar() { erase(); }

void ProgressBar::update(double fraction) { draw(fraction, ""); }

void ProgressBar::update_bytes(int64_t done, int64_t total) {
  first_bytes_ = std::min(first_bytes_.value_or(done), done);
  const std::chrono::duration<double> elapsed = Clock::now() - start_;
  const double speed = static_cast<double>(done - *first_bytes_) / std::max(elapsed.count(), 0.1);
  draw(total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 1,
       fmt::format("of {}, {}/s", format_size(total), format_size(static_cast<int64_t>(speed))));
}

void ProgressBar::draw(double fraction, std::string_view detail) {
  if (progress_observer) progress_observer(label_, fraction);
  if (!on_terminal_) return;
  if (fraction >= 1) return erase();
  const auto now = Clock::now();
  if (drawn_at_ && now - *drawn_at_ < kRedrawInterval) return;
  drawn_at_ = now;

  const std::string filled(static_cast<size_t>(std::max(fraction, 0.0) * kBarColumns), '=');
  const std::string line = fmt::format("{} [{:<{}}] {:2d}% {}", label_, filled, kBarColumns,
                                       static_cast<int>(fraction * 100), detail);
  // A line that wrapped could not be redrawn.
  std::fprintf(stderr, "%s%s", kEraseLine, line.substr(0, terminal_columns() - 1).c_str());
}

void ProgressBar::erase() {
  if (drawn_at_) std::fputs(kEraseLine, stderr);
  drawn_at_.reset();
}

}  // namespace ternd
