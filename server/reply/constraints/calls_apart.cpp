#include "server/reply/constraints/calls_apart.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/grammar/history.h"
#include "server/reply/constraints/text_automata.h"
#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

using grammar::Automaton;

// Follows a reply as ReplyParser does, until it is known to be calls or an answer.
class StartReader {
 public:
  enum class Phase { kFirst, kReasoning, kAfterReasoning, kCalls, kAnswer };

  struct Place {
    Phase phase = Phase::kFirst;
    Automaton::State in_start = 0;
    Automaton::State in_block = 0;  // in the reasoning's opening, and then in its text
  };

  StartReader(const std::vector<std::string>& starts, const ReplyFormat& format)
      : starts_(grammar::one_of_texts(starts)),
        text_(text_automata(format)),
        thinking_(format.thinking) {}

  Place first() const {
    if (thinking_ == Thinking::kOpen) return {Phase::kReasoning};
    return {thinking_ == Thinking::kNever ? Phase::kAfterReasoning : Phase::kFirst};
  }

  Place after(Place place, std::string_view piece) const {
    for (size_t i = 0; i < piece.size() && place.phase < Phase::kCalls; ++i) {
      place = after_byte(place, piece[i]);
    }
    return place;
  }

 private:
  Place after_byte(Place place, char character) const {
    const auto byte = static_cast<uint8_t>(character);
    if (place.phase == Phase::kReasoning) {
      place.in_block = text_.reasoning_any_text->next(place.in_block, byte);
      return text_.reasoning_any_text->accepts(place.in_block) ? Place{Phase::kAfterReasoning}
                                                               : place;
    }
    if (place.in_start == 0 && kBlanks.find(character) != std::string_view::npos) return place;
    place.in_start = starts_->next(place.in_start, byte);
    place.in_block = place.phase == Phase::kFirst
                         ? text_.reasoning_opening->next(place.in_block, byte)
                         : Automaton::kRefused;
    if (text_.reasoning_opening->accepts_after(place.in_block, "")) return {Phase::kReasoning};
    if (starts_->accepts_after(place.in_start, "")) return {Phase::kCalls};
    const bool is_open =
        place.in_start != Automaton::kRefused || place.in_block != Automaton::kRefused;
    return is_open ? place : Place{Phase::kAnswer};
  }

  grammar::AutomatonPtr starts_;
  const TextAutomata& text_;
  Thinking thinking_;
};

struct CallsOrAnswer {
  Tokenizer tokenizer;
  std::shared_ptr<const Constraint> either;
  std::shared_ptr<const Constraint> calls;
  StartReader reader;
  std::vector<Token> deciding_tokens;  // only these can complete the start of a call
};

class CallsApartCursor final : public ConstraintCursor {
 public:
  explicit CallsApartCursor(const CallsOrAnswer& rule)
      : rule_(rule), either_(rule.either->start()), calls_(rule.calls->start()) {
    history_.current().place = rule.reader.first();
  }

  std::span<const uint64_t> allowed() override {
    const Progress& progress = history_.current();
    if (progress.place.phase == Phase::kCalls) return calls_->allowed();
    const std::span<const uint64_t> wide = either_->allowed();
    if (progress.place.phase == Phase::kAnswer || wide.empty()) return wide;
    mask_.assign(wide.begin(), wide.end());
    for (const Token token : rule_.deciding_tokens) {
      if (escapes(token)) mask_[token / 64] &= ~(uint64_t{1} << token % 64);
    }
    if (std::ranges::count(mask_, uint64_t{0}) < std::ssize(mask_)) return mask_;
    // As under any grammar, a reply ends where it cannot go on.
    for (const Token token : rule_.tokenizer.end_tokens()) {
      mask_[token / 64] |= uint64_t{1} << token % 64;
    }
    return rule_.tokenizer.end_tokens().empty() ? wide : mask_;
  }

  bool advance(Token token) override {
    Progress next = history_.current();
    next.moved_calls = next.may_be_calls && calls_->advance(token);
    next.may_be_calls = next.moved_calls;
    next.place = place_after(token);
    if (next.place.phase == Phase::kCalls && !next.moved_calls) return false;
    next.moved_either = next.place.phase != Phase::kCalls && either_->advance(token);
    if (next.place.phase != Phase::kCalls && !next.moved_either && !ends_at_dead_end(token)) {
      if (next.moved_calls) calls_->rewind(1);
      return false;
    }
    history_.push() = next;
    return true;
  }

  void rewind(int tokens) override {
    for (; tokens > 0; --tokens) {
      if (history_.current().moved_calls) calls_->rewind(1);
      if (history_.current().moved_either) either_->rewind(1);
      history_.rewind(1);
    }
  }

  std::vector<DictatedToken> dictated() override {
    return (history_.current().place.phase == Phase::kCalls ? calls_ : either_)->dictated();
  }

 private:
  using Phase = StartReader::Phase;

  struct Progress {
    StartReader::Place place;
    bool may_be_calls = true;  // `calls_` has taken every token
    // Which cursors took the latest token.
    bool moved_calls = false;
    bool moved_either = false;
  };

  StartReader::Place place_after(Token token) {
    const StartReader::Place place = history_.current().place;
    if (token >= rule_.tokenizer.size()) return place;  // a model may have more logits than tokens
    return rule_.reader.after(place, rule_.tokenizer.piece(token));
  }

  bool escapes(Token token) {
    if (place_after(token).phase != Phase::kCalls) return false;
    if (!history_.current().may_be_calls || !calls_->advance(token)) return true;
    calls_->rewind(1);
    return false;
  }

  bool ends_at_dead_end(Token token) {
    if (std::ranges::count(rule_.tokenizer.end_tokens(), token) == 0) return false;
    const std::span<const uint64_t> mask = allowed();
    return mask.empty() || (mask[token / 64] >> token % 64 & 1) != 0;
  }

  const CallsOrAnswer& rule_;
  std::unique_ptr<ConstraintCursor> either_;
  std::unique_ptr<ConstraintCursor> calls_;
  grammar::History<Progress> history_;
  std::vector<uint64_t> mask_;
};

class CallsApartConstraint final : public Constraint {
 public:
  explicit CallsApartConstraint(CallsOrAnswer rule) : rule_(std::move(rule)) {}

  std::unique_ptr<ConstraintCursor> start() const override {
    return std::make_unique<CallsApartCursor>(rule_);
  }

 private:
  CallsOrAnswer rule_;
};

std::vector<Token> tokens_that_may_complete(const std::vector<std::string>& starts,
                                            const Tokenizer& tokenizer) {
  std::string last_bytes;
  for (const std::string& start : starts) {
    if (last_bytes.find(start.back()) == std::string::npos) last_bytes += start.back();
  }
  std::vector<Token> tokens;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view piece = tokenizer.piece(token);
    if (piece.find_first_of(last_bytes) != std::string_view::npos) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace

std::shared_ptr<const Constraint> keep_calls_apart(std::shared_ptr<const Constraint> either,
                                                   std::shared_ptr<const Constraint> calls,
                                                   const ReplyPlan& plan,
                                                   const grammar::TokenIndex& index) {
  const CallForm& form = *plan.format.calls;
  std::vector<std::string> starts;
  for (const Tool& tool : plan.tools) starts.push_back(form.telling_start(tool.name));
  if (form.is_bare()) starts.emplace_back(tags::kPython);
  return std::make_shared<CallsApartConstraint>(CallsOrAnswer{
      index.tokenizer(), std::move(either), std::move(calls), StartReader(starts, plan.format),
      tokens_that_may_complete(starts, index.tokenizer())});
}

}  // namespace ternd::constraints
