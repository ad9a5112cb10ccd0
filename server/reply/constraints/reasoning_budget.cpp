#include "server/reply/constraints/reasoning_budget.h"

#include <algorithm>
#include <utility>

#include "engine/grammar/history.h"
#include "server/reply/constraints/text_automata.h"

namespace ternd::constraints {
namespace {

using grammar::Automaton;

struct Budget {
  Tokenizer tokenizer;
  std::shared_ptr<const Constraint> inner;
  Thinking thinking;
  const Automaton& block_opening;
  const Automaton& block_rest;
  int tokens;
  std::vector<Token> closing;
};

class BudgetCursor final : public ConstraintCursor {
 public:
  explicit BudgetCursor(const Budget& budget)
      : budget_(budget),
        inner_(budget.inner ? budget.inner->start() : nullptr),
        mask_(budget.tokenizer.size()) {
    if (budget.thinking == Thinking::kOpen) history_.current().phase = Phase::kInside;
  }

  std::span<const uint64_t> allowed() override {
    const std::optional<Token> token = forced();
    if (!token) return inner_ ? inner_->allowed() : std::span<const uint64_t>();
    mask_.clear();
    mask_.add(*token);
    return mask_.words();
  }

  bool advance(Token token) override {
    if (forced().value_or(token) != token || (inner_ && !inner_->advance(token))) return false;
    const Progress progress = after(token);
    history_.push() = progress;
    return true;
  }

  void rewind(int tokens) override {
    history_.rewind(tokens);
    if (inner_) inner_->rewind(tokens);
  }

  std::vector<DictatedToken> dictated() override {
    if (!forced()) return inner_ ? inner_->dictated() : std::vector<DictatedToken>();
    std::vector<DictatedToken> rest;
    const int64_t written = history_.current().tokens - budget_.tokens;
    for (const Token token : std::span(budget_.closing).subspan(written)) rest.push_back({token});
    return rest;
  }

 private:
  enum class Phase { kBefore, kInside, kPast };

  struct Progress {
    Phase phase = Phase::kBefore;
    Automaton::State state = 0;  // in the phase's automaton
    int64_t tokens = 0;          // inside the block, the forced ones included
  };

  std::optional<Token> forced() {
    const Progress& progress = history_.current();
    if (progress.phase != Phase::kInside || progress.tokens < budget_.tokens) return std::nullopt;
    return budget_.closing[progress.tokens - budget_.tokens];
  }

  Progress after(Token token) {
    Progress progress = history_.current();
    if (progress.phase == Phase::kInside && ++progress.tokens > budget_.tokens) {
      if (progress.tokens - budget_.tokens == std::ssize(budget_.closing)) {
        progress.phase = Phase::kPast;
      }
    } else if (token < budget_.tokenizer.size()) {  // a model may have more logits than tokens
      for (const uint8_t byte : budget_.tokenizer.piece(token)) read(byte, progress);
    }
    return progress;
  }

  void read(uint8_t byte, Progress& progress) const {
    if (progress.phase == Phase::kPast) return;
    const bool is_before = progress.phase == Phase::kBefore;
    const Automaton& automaton = is_before ? budget_.block_opening : budget_.block_rest;
    progress.state = automaton.next(progress.state, byte);
    if (progress.state == Automaton::kRefused) {
      progress.phase = Phase::kPast;
    } else if (automaton.accepts(progress.state)) {
      progress = {.phase = is_before ? Phase::kInside : Phase::kPast};
    }
  }

  const Budget& budget_;
  std::unique_ptr<ConstraintCursor> inner_;
  grammar::History<Progress> history_;
  grammar::TokenMask mask_;
};

class BudgetConstraint final : public Constraint {
 public:
  explicit BudgetConstraint(Budget budget) : budget_(std::move(budget)) {}

  std::unique_ptr<ConstraintCursor> start() const override {
    return std::make_unique<BudgetCursor>(budget_);
  }

 private:
  Budget budget_;
};

}  // namespace

std::shared_ptr<const Constraint> limit_reasoning(std::shared_ptr<const Constraint> inner,
                                                  int tokens, const ReplyFormat& format,
                                                  const grammar::TokenIndex& index) {
  using Role = grammar::TokenIndex::Role;
  std::string closing_text = format.turn.forced_closing();
  // With no tool to call, the model is also kept from opening another block.
  if (format.turn.has_channels && !format.calls) closing_text += tags::kFinalHeader;
  std::vector<Token> closing = index.tokenizer().encode(closing_text);
  const bool can_be_spelled = std::all_of(closing.begin(), closing.end(), [&](Token token) {
    return index.role(token) == Role::kText || index.role(token) == Role::kTag;
  });
  if (closing.empty() || !can_be_spelled) return inner;
  // A call that begins inside the block ends the reasoning too, and must not be cut in two.
  const TextAutomata& text = text_automata(format);
  const Automaton& block_rest = format.calls ? *text.reasoning_or_call : *text.reasoning_any_text;
  return std::make_shared<BudgetConstraint>(Budget{index.tokenizer(), std::move(inner),
                                                   format.thinking, *text.reasoning_opening,
                                                   block_rest, tokens, std::move(closing)});
}

}  // namespace ternd::constraints
