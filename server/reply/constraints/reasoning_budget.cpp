#include "server/reply/constraints/reasoning_budget.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/grammar/history.h"
#include "server/reply/tags.h"

namespace ternd::constraints {
namespace {

using grammar::Automaton;

const Automaton& block_opening() {
  static const grammar::AutomatonPtr automaton = grammar::phrase({std::string(tags::kThink)});
  return *automaton;
}

// A call that begins inside the block ends the reasoning too, and must not be cut in two.
const Automaton& block_rest(CallSyntax syntax) {
  const auto until = [](const std::vector<std::string>& ends) {
    return grammar::text_until(ends, {}, grammar::TextUnit::kAnyByte);
  };
  static const grammar::AutomatonPtr plain = until({std::string(tags::kThinkEnd)});
  static const grammar::AutomatonPtr with_calls =
      until({std::string(tags::kThinkEnd), fmt::format("{}\n", tags::kCall),
             std::string(tags::kFunction)});
  return syntax == CallSyntax::kNone ? *plain : *with_calls;
}

struct Budget {
  Tokenizer tokenizer;
  std::shared_ptr<const Constraint> inner;
  ReplyFormat format;
  int tokens;
  std::vector<Token> closing;
};

class BudgetCursor final : public ConstraintCursor {
 public:
  explicit BudgetCursor(const Budget& budget)
      : budget_(budget),
        inner_(budget.inner ? budget.inner->start() : nullptr),
        mask_(budget.tokenizer.size()) {
    if (budget.format.thinking == Thinking::kOpen) history_.current().phase = Phase::kInside;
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
    const Automaton& automaton = is_before ? block_opening() : block_rest(budget_.format.syntax);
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
  std::vector<Token> closing = index.tokenizer().encode(fmt::format("\n{}\n\n", tags::kThinkEnd));
  const bool can_be_spelled = std::all_of(closing.begin(), closing.end(), [&](Token token) {
    return index.role(token) == Role::kText || index.role(token) == Role::kTag;
  });
  if (closing.empty() || !can_be_spelled) return inner;
  return std::make_shared<BudgetConstraint>(
      Budget{index.tokenizer(), std::move(inner), format, tokens, std::move(closing)});
}

}  // namespace ternd::constraints
