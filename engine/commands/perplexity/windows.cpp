#include "engine/commands/perplexity/windows.h"

#include <algorithm>

#include "engine/base/message.h"
#include "engine/model/lone_pages.h"
#include "kernels/check.h"

namespace ternd::perplexity {
namespace {

// A row of logits can take a megabyte.
constexpr int kScoredRowsPerStep = 64;

class WindowReader {
 public:
  WindowReader(Runner& runner, int length)
      : runner_(runner),
        limits_(runner.limits()),
        pages_(limits_, length),
        logits_(static_cast<size_t>(kScoredRowsPerStep) * limits_.vocabulary) {
    TERND_CHECK(length <= limits_.context && LonePages::count(limits_, length) <= limits_.pages);
  }

  // Each of these takes one step from `first` towards `end`, and returns how far it got.
  Position prefill(std::span<const Token> window, Position first, Position end) {
    end = std::min(end, first + limits_.step_tokens);
    step(window, first, end, {});
    return end;
  }

  Position score(std::span<const Token> window, Position first, Position end,
                 const RowVisitor& visit) {
    end = std::min(end, first + std::min(limits_.step_tokens, kScoredRowsPerStep));
    const size_t vocabulary = limits_.vocabulary;
    std::vector<SampleRequest> samples;
    for (Position row = first; row < end; ++row) {
      samples.push_back(
          {.forced = window[row + 1],
           .position = row + 1,
           .logits = std::span(logits_).subspan((row - first) * vocabulary, vocabulary)});
    }
    step(window, first, end, samples);
    for (const SampleRequest& sample : samples) visit(sample.logits, *sample.forced);
    return end;
  }

 private:
  void step(std::span<const Token> window, Position first, Position end,
            std::span<const SampleRequest> samples) {
    StepPlan plan{.segments = {pages_.segment(first, window.subspan(first, end - first))}};
    plan.segments.front().samples = samples;
    runner_.submit(plan);
    runner_.collect();
  }

  Runner& runner_;
  const RunnerLimits limits_;
  LonePages pages_;
  std::vector<float> logits_;
};

}  // namespace

Windows Windows::cut(std::vector<Token> text, int length, std::optional<int> max_count,
                     std::optional<Token> bos) {
  if (length < kMinLength) {
    throw SettingError(fmt::format("a window takes at least {} tokens; raise ", kMinLength) +
                       setting::kContext);
  }
  if (std::ssize(text) < length) {
    throw SettingError(
        fmt::format("the text has {} tokens, and a window takes {}", text.size(), length) +
        "; give a longer text or lower " + setting::kContext);
  }
  size_t count = text.size() / length;
  if (max_count) count = std::min<size_t>(count, *max_count);
  text.resize(count * length);
  for (size_t i = 0; bos && i < count; ++i) text[i * length] = *bos;
  return {std::move(text), length};
}

void run_windows(Runner& runner, const Windows& windows, const RowVisitor& visit,
                 const Progress& on_progress) {
  WindowReader reader(runner, windows.length);
  const int rows = windows.length - 1;  // the last token predicts nothing
  for (int index = 0; index < windows.count(); ++index) {
    const auto window =
        std::span(windows.tokens).subspan(size_t{1} * index * windows.length, windows.length);
    for (Position done = 0; done < rows;) {
      done = done < windows.first_scored_row()
                 ? reader.prefill(window, done, windows.first_scored_row())
                 : reader.score(window, done, rows, visit);
      if (on_progress) on_progress((index + static_cast<double>(done) / rows) / windows.count());
    }
  }
}

int window_pages(const RunnerLimits& limits, int length) {
  return LonePages::count(limits, length) - limits.state_pages;
}

}  // namespace ternd::perplexity
