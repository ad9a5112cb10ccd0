#include "engine/grammar/matcher.h"

#include <algorithm>

namespace ternd::grammar {
namespace {

constexpr int64_t kMaxWorkOfByte = 16 * Matcher::kMaxReadings;
constexpr size_t kSpareFrames = 1024;

uint64_t mix(uint64_t hash, int32_t high, int32_t low) {
  hash ^= uint64_t{static_cast<uint32_t>(high)} << 32 | static_cast<uint32_t>(low);
  hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 + 1;
}

}  // namespace

Matcher::Run Matcher::start(NodeId root) {
  const Run run = begin_run();
  expand({root, -1}, run);
  return finish_run(run);
}

Matcher::Run Matcher::hold(const Reading& reading) {
  const Run run = begin_run();
  readings_.push_back(reading);
  return finish_run(run);
}

Matcher::Run Matcher::leave(const Reading& reading) {
  const Run run = begin_run();
  ++work_;  // step() counts the last byte, and both must drop the same readings
  expand({Task::kResume, reading.frame}, run);
  return finish_run(run);
}

Matcher::Run Matcher::step(Run from, uint8_t byte) {
  const Run run = begin_run();
  for (int32_t i = from.begin; i < from.end && !is_full(run); ++i) {
    step_reading(readings_[i], byte, run);
  }
  return finish_run(run);
}

Matcher::Run Matcher::step(Run from, std::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && !from.empty(); ++i) {
    from = step(from, static_cast<uint8_t>(bytes[i]));
  }
  return from;
}

Matcher::ByteSpan Matcher::next_bytes(Run run) const {
  ByteSpan bytes;
  for (const Reading& reading : (*this)[run]) {
    if (reading.node == Reading::kFinished) continue;
    const auto edges = grammar_[reading.node].lexeme.automaton->edges(reading.state);
    if (edges.empty()) continue;
    bytes.first = std::min<int>(bytes.first, edges.front().first);
    bytes.last = std::max<int>(bytes.last, edges.back().last);
  }
  return bytes;
}

void Matcher::release(Mark mark) {
  readings_.resize(mark.readings);
  frames_.resize(mark.frames);
}

void Matcher::collect_garbage(std::span<std::vector<Reading>> live) {
  if (frames_.size() < 2 * live_frames_ + kSpareFrames) return;
  constexpr int32_t kDead = -1;
  std::vector<int32_t> places(frames_.size(), kDead);
  for (const std::vector<Reading>& readings : live) {
    for (const Reading& reading : readings) {
      for (int32_t i = reading.frame; i >= 0 && places[i] == kDead; i = frames_[i].parent) {
        places[i] = i;
      }
    }
  }
  const auto move = [&](int32_t& index) { index = index < 0 ? index : places[index]; };
  live_frames_ = 0;
  for (size_t i = 0; i < frames_.size(); ++i) {
    if (places[i] == kDead) continue;
    move(frames_[i].parent);
    places[i] = static_cast<int32_t>(live_frames_);
    frames_[live_frames_++] = frames_[i];
  }
  frames_.resize(live_frames_);
  for (std::vector<Reading>& readings : live) {
    for (Reading& reading : readings) move(reading.frame);
  }
}

uint64_t Matcher::identity(const Reading& reading) const {
  return mix(mix(frame(reading.frame).identity, reading.node, reading.state), reading.length,
             reading.except_state);
}

const Matcher::Frame& Matcher::frame(int32_t index) const {
  static constexpr Frame kOutermost;
  return index < 0 ? kOutermost : frames_[index];
}

int32_t Matcher::push_frame(NodeId node, int32_t done, int32_t parent) {
  const Frame outer = frame(parent);
  frames_.push_back({node, done, parent, outer.depth + 1, mix(outer.identity, node, done)});
  return static_cast<int32_t>(frames_.size()) - 1;
}

Matcher::Run Matcher::begin_run() {
  work_before_run_ = work_;
  return {.begin = static_cast<int32_t>(readings_.size())};
}

Matcher::Run Matcher::finish_run(Run run) {
  return {run.begin, static_cast<int32_t>(readings_.size())};
}

bool Matcher::is_full(Run run) const {
  const auto count = std::ssize(readings_) - run.begin;
  return count >= kMaxReadings || (count > 0 && work_ - work_before_run_ > kMaxWorkOfByte);
}

std::optional<Reading> Matcher::stay(Reading reading, uint8_t byte) const {
  const Lexeme& lexeme = grammar_[reading.node].lexeme;
  const Automaton::Edge* edge = lexeme.automaton->find(reading.state, byte);
  if (edge == nullptr) return std::nullopt;
  const int32_t needed = edge->weight + lexeme.automaton->distance(edge->target);
  if (needed > lexeme.length.max - reading.length) return std::nullopt;
  reading.state = edge->target;
  reading.length += edge->weight;
  if (lexeme.except) reading.except_state = lexeme.except->next(reading.except_state, byte);
  return reading;
}

void Matcher::step_reading(Reading from, uint8_t byte, Run run) {
  ++work_;
  if (from.node == Reading::kFinished) return;
  const std::optional<Reading> next = stay(from, byte);
  if (!next) return;
  const Reading& reading = *next;
  const Lexeme& lexeme = grammar_[reading.node].lexeme;
  const bool accepts = lexeme.automaton->accepts(reading.state);
  const bool must_end = accepts && (reading.length == lexeme.length.max ||
                                    lexeme.automaton->edges(reading.state).empty());
  if (!must_end) readings_.push_back(reading);
  if (!accepts || reading.length < lexeme.length.min) return;
  if (lexeme.except && lexeme.except->accepts_after(reading.except_state, "")) return;
  expand({Task::kResume, reading.frame}, run);
}

// Adds the readings that a task reaches without a byte, earlier alternatives first.
void Matcher::expand(Task task, Run run) {
  tasks_.assign(1, task);
  while (!tasks_.empty() && !is_full(run)) {
    const auto [node, frame] = tasks_.back();
    tasks_.pop_back();
    ++work_;
    if (node == Task::kResume) {
      resume(frame);
    } else if (grammar_[node].is_viable()) {
      enter(node, frame);
    }
  }
}

void Matcher::enter(NodeId id, int32_t parent) {
  const Grammar::Node& node = grammar_[id];
  if (node.kind == Grammar::Kind::kLexeme) {
    const Lexeme& lexeme = node.lexeme;
    readings_.push_back(
        {.node = id, .frame = parent, .except_state = lexeme.except ? 0 : Automaton::kRefused});
    if (lexeme.automaton->accepts(0) && lexeme.length.min == 0) {
      tasks_.push_back({Task::kResume, parent});
    }
  } else if (node.kind == Grammar::Kind::kAnyOf) {
    for (size_t i = node.children.size(); i-- > 0;) tasks_.push_back({node.children[i], parent});
  } else if (node.kind == Grammar::Kind::kDistinct) {
    offer_unused_items(id, parent);
  } else {
    proceed(id, 0, parent);
  }
}

void Matcher::resume(int32_t index) {
  if (index < 0) {
    readings_.emplace_back();
  } else if (grammar_[frames_[index].node].kind == Grammar::Kind::kDistinct) {
    resume_distinct(index);
  } else {
    proceed(frames_[index].node, frames_[index].done, frames_[index].parent);
  }
}

// A sequence's last child needs no frame, so a chain of sequences has constant depth.
void Matcher::proceed(NodeId id, int32_t done, int32_t parent) {
  const Grammar::Node& node = grammar_[id];
  if (node.kind == Grammar::Kind::kRepeat) {
    if (done >= node.repeats.min) tasks_.push_back({Task::kResume, parent});
    if (done < node.repeats.max) {
      // Readings whose counts no longer matter are to be equal.
      const bool is_settled = done >= node.repeats.min && node.repeats.max == Bounds::kNone;
      tasks_.push_back({node.children[0], push_frame(id, is_settled ? done : done + 1, parent)});
    }
  } else if (node.children.empty()) {
    tasks_.push_back({Task::kResume, parent});
  } else {
    const bool is_last = done + 1 == std::ssize(node.children);
    tasks_.push_back({node.children[done], is_last ? parent : push_frame(id, done + 1, parent)});
  }
}

void Matcher::offer_unused_items(NodeId id, int32_t latest) {
  const std::vector<NodeId>& children = grammar_[id].children;
  std::vector<bool> is_used(children.size());
  for (int32_t i = latest; frame(i).node == id; i = frame(i).parent) is_used[frame(i).done] = true;
  for (auto place = static_cast<int32_t>(children.size()) - 1; place > 0; --place) {
    if (!is_used[place]) tasks_.push_back({children[place - 1], push_frame(id, place, latest)});
  }
  work_ += std::ssize(children);
}

void Matcher::resume_distinct(int32_t index) {
  const Frame latest = frames_[index];
  if (latest.done == 0) return offer_unused_items(latest.node, latest.parent);
  int32_t count = 0;
  int32_t outer = index;
  for (; frame(outer).node == latest.node; outer = frame(outer).parent) ++count;
  work_ += count;
  const Grammar::Node& node = grammar_[latest.node];
  if (count >= node.repeats.min) tasks_.push_back({Task::kResume, outer});
  if (count < node.repeats.max) {
    tasks_.push_back({node.children.back(), push_frame(latest.node, 0, index)});
  }
}

}  // namespace ternd::grammar
