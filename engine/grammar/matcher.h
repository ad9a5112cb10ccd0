#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/grammar/grammar.h"

namespace ternd::grammar {

// One way to read the bytes so far: a place in a lexeme, and what must follow that lexeme. Every
// reading can be completed, so dropping some readings of an ambiguous grammar leaves no dead end.
struct Reading {
  static constexpr NodeId kFinished = -1;

  NodeId node = kFinished;
  int32_t frame = -1;
  Automaton::State state = 0;
  Automaton::State except_state = Automaton::kRefused;
  int32_t length = 0;
};

// Advances readings byte by byte. Each result is a Run: a range of readings on a stack. A search
// undoes its steps with mark() and release().
class Matcher {
 public:
  static constexpr int kMaxReadings = 1024;

  struct Run {
    int32_t begin = 0;
    int32_t end = 0;

    bool empty() const { return begin == end; }
  };

  struct Mark {
    size_t readings;
    size_t frames;
  };

  struct ByteSpan {
    int first = 256;
    int last = -1;
  };

  explicit Matcher(const Grammar& grammar) : grammar_(grammar) {}

  Run start(NodeId root);
  Run hold(const Reading& reading);
  Run leave(const Reading& reading);  // as if its lexeme had just ended
  Run step(Run from, uint8_t byte);
  Run step(Run from, std::string_view bytes);

  // The reading after this byte, if the byte can belong to its lexeme.
  std::optional<Reading> stay(Reading reading, uint8_t byte) const;

  // The span is valid until the stack next grows.
  std::span<const Reading> operator[](Run run) const {
    return std::span(readings_).subspan(run.begin, run.end - run.begin);
  }

  // No byte outside this span can follow.
  ByteSpan next_bytes(Run run) const;

  Mark mark() const { return {readings_.size(), frames_.size()}; }
  void release(Mark mark);

  // Forgets the runs but keeps the frames, so that readings copied out of the runs stay valid.
  void release_runs() { readings_.clear(); }

  // Frees the frames that `live` does not use, once there are enough. No run may be on the stack.
  void collect_garbage(std::span<std::vector<Reading>> live);

  // A hash that is equal for readings that accept the same texts, however they came about.
  uint64_t identity(const Reading& reading) const;
  int depth(const Reading& reading) const { return frame(reading.frame).depth; }

  // Steps taken since construction. One takes some nanoseconds.
  int64_t work() const { return work_; }
  void charge(int64_t steps) { work_ += steps; }

 private:
  // A sequence or a repetition that is under way. It comes after its parent in `frames_`. A list of
  // distinct items has a chain of frames: `done` is an item's place plus 1, or 0 for a separator.
  struct Frame {
    NodeId node = Reading::kFinished;
    int32_t done = 0;  // how many children have begun, the one being read included
    int32_t parent = -1;
    int32_t depth = 0;
    uint64_t identity = 0;
  };

  struct Task {
    static constexpr NodeId kResume = -1;

    NodeId node;
    int32_t frame;
  };

  const Frame& frame(int32_t index) const;
  int32_t push_frame(NodeId node, int32_t done, int32_t parent);
  Run begin_run();
  Run finish_run(Run run);
  bool is_full(Run run) const;
  void step_reading(Reading from, uint8_t byte, Run run);
  void expand(Task task, Run run);
  void enter(NodeId id, int32_t parent);
  void resume(int32_t index);
  void proceed(NodeId id, int32_t done, int32_t parent);
  void offer_unused_items(NodeId id, int32_t latest);
  void resume_distinct(int32_t index);

  const Grammar& grammar_;
  std::vector<Reading> readings_;
  std::vector<Frame> frames_;
  std::vector<Task> tasks_;
  size_t live_frames_ = 0;  // at the last collection
  int64_t work_ = 0;
  int64_t work_before_run_ = 0;
};

}  // namespace ternd::grammar
