#include "engine/grammar/grammar_constraint.h"

#include <algorithm>
#include <utility>

#include "engine/grammar/history.h"
#include "engine/grammar/matcher.h"
#include "kernels/check.h"

namespace ternd::grammar {
namespace {

// A search for tokens stops after this many steps, with the tokens that it has found. Following one
// of them takes no longer than finding it did, so the limit on an advance never refuses it.
constexpr int64_t kMaxMaskWork = 400'000;
constexpr int64_t kMaxAdvanceWork = 4 * kMaxMaskWork;

// Bounds the sum of all readings' depths, and so the memory of a recursive, ambiguous grammar.
constexpr int kMaxTotalDepth = 1 << 16;

// Every reading is followed by itself, so that allowed() and advance() drop the same ones when a
// grammar is too ambiguous.
class GrammarCursor final : public ConstraintCursor {
 public:
  GrammarCursor(const Grammar& grammar, NodeId root, const TokenIndex& index)
      : grammar_(grammar), index_(index), matcher_(grammar), mask_(index.tokenizer().size()) {
    keep(matcher_.start(root));
    history_.current().swap(next_);
    matcher_.release_runs();
  }

  std::span<const uint64_t> allowed() override {
    find_tokens();
    if (is_complete() || mask_.empty()) mask_.add(end_tokens());
    return mask_.empty() ? std::span<const uint64_t>() : mask_.words();
  }

  bool advance(Token token) override {
    follow(token);
    if (next_.empty() && !may_end_with(token)) return false;
    history_.push().swap(next_);
    matcher_.collect_garbage(history_.all());
    return true;
  }

  void rewind(int tokens) override { history_.rewind(tokens); }

 private:
  using Role = TokenIndex::Role;
  using Run = Matcher::Run;

  const std::vector<Token>& end_tokens() const { return index_.tokenizer().end_tokens(); }
  const Lexeme& lexeme_of(const Reading& reading) const { return grammar_[reading.node].lexeme; }

  bool is_complete() {
    const std::vector<Reading>& readings = history_.current();
    return readings.empty() || std::any_of(readings.begin(), readings.end(), [&](const Reading& r) {
             return r.node == Reading::kFinished || lexeme_of(r).may_stop;
           });
  }

  // A reply may also end where the vocabulary cannot spell what must follow. If the vocabulary has
  // no end token, the reply goes on unconstrained from there.
  bool may_end_with(Token token) {
    if (index_.role(token) != Role::kEnd && !end_tokens().empty()) return false;
    if (is_complete()) return true;
    find_tokens();
    return mask_.empty();
  }

  void follow(Token token) {
    next_.clear();
    identities_.clear();
    total_depth_ = 0;
    const Role role = index_.role(token);
    if (role != Role::kText && role != Role::kTag) return;
    work_limit_ = matcher_.work() + kMaxAdvanceWork;
    for (const Reading& reading : history_.current()) {
      if (is_over_work_limit() || next_.size() == Matcher::kMaxReadings) break;
      if (reading.node == Reading::kFinished) continue;
      if (role == Role::kTag && !lexeme_of(reading).takes_tags) continue;
      const Matcher::Mark mark = matcher_.mark();
      if (!keep(read(reading, token))) matcher_.release(mark);
      matcher_.release_runs();
    }
  }

  Run read(const Reading& reading, Token token) {
    return matcher_.step(matcher_.hold(reading), index_.tokenizer().piece(token));
  }

  // Adds the new ones among these readings to `next_`, and says whether there were any.
  bool keep(Run run) {
    const size_t before = next_.size();
    for (const Reading& reading : matcher_[run]) {
      if (next_.size() == Matcher::kMaxReadings || total_depth_ > kMaxTotalDepth) break;
      const uint64_t identity = matcher_.identity(reading);
      const auto place = std::lower_bound(identities_.begin(), identities_.end(), identity);
      if (place != identities_.end() && *place == identity) continue;
      identities_.insert(place, identity);
      next_.push_back(reading);
      total_depth_ += matcher_.depth(reading);
    }
    return next_.size() > before;
  }

  bool is_over_work_limit() const { return matcher_.work() > work_limit_; }

  // Fills `mask_` with the allowed tokens, except for end tokens.
  void find_tokens() {
    mask_.clear();
    work_limit_ = matcher_.work() + kMaxMaskWork;
    for (const Reading& reading : history_.current()) {
      if (is_over_work_limit()) break;
      if (reading.node == Reading::kFinished) continue;
      const Matcher::Mark mark = matcher_.mark();
      if (lexeme_of(reading).takes_tags) find_tags(reading);
      find_texts(reading);
      matcher_.release(mark);
    }
  }

  void find_tags(const Reading& reading) {
    for (const Token token : index_.tag_tokens()) {
      if (!read(reading, token).empty()) mask_.add(token);
    }
  }

  void find_texts(const Reading& reading) {
    const Lexeme& lexeme = lexeme_of(reading);
    const StateTokens* tokens = index_.tokens_from(*lexeme.automaton, reading.state);
    if (tokens == nullptr) {
      const ByteTrie& trie = index_.text_tokens();
      search(trie, trie.root(), matcher_.hold(reading), [&](Token token) { mask_.add(token); });
      return;
    }
    tokens->add_staying(lexeme.length.max - reading.length, mask_);
    matcher_.charge(std::ssize(mask_.words()) / 4);
    const ByteTrie& trie = tokens->remainders();
    search(trie, trie.root(), matcher_.leave(reading), [&](int32_t id) {
      const StateTokens::Exit& exit = tokens->exit(id);
      if (may_leave(reading, exit)) mask_.add(exit.token);
    });
  }

  bool may_leave(const Reading& reading, const StateTokens::Exit& exit) const {
    const Lexeme& lexeme = lexeme_of(reading);
    if (!lexeme.length.hold(int64_t{reading.length} + exit.weight)) return false;
    if (reading.except_state == Automaton::kRefused) return true;
    const std::string_view within = index_.tokenizer().piece(exit.token).substr(0, exit.bytes);
    return !lexeme.except->accepts_after(reading.except_state, within);
  }

  // Visits the allowed ids at and below `node`. `run` has read the bytes that lead to `node`.
  template <typename Visit>
  void search(const ByteTrie& trie, const ByteTrie::Node& node, Run run, const Visit& visit) {
    for (const int32_t id : trie.ids(node)) visit(id);
    if (node.child_count == 0) return;
    const Matcher::ByteSpan bytes = matcher_.next_bytes(run);
    const Matcher::Mark mark = matcher_.mark();
    for (const ByteTrie::Node& child : trie.children(node, bytes.first)) {
      if (child.byte > bytes.last || is_over_work_limit()) break;
      const Run next = matcher_.step(run, child.byte);
      if (next.empty()) continue;
      search(trie, child, next, visit);
      matcher_.release(mark);
    }
  }

  const Grammar& grammar_;
  const TokenIndex& index_;
  Matcher matcher_;
  History<std::vector<Reading>> history_;  // empty once an end token has come
  TokenMask mask_;
  int64_t work_limit_ = 0;
  std::vector<Reading> next_;
  std::vector<uint64_t> identities_;  // of `next_`, sorted
  int total_depth_ = 0;               // of `next_`
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(Grammar grammar, NodeId root, std::shared_ptr<const TokenIndex> index)
      : grammar_(std::move(grammar)), root_(root), index_(std::move(index)) {}

  std::unique_ptr<ConstraintCursor> start() const override {
    return std::make_unique<GrammarCursor>(grammar_, root_, *index_);
  }

 private:
  Grammar grammar_;
  NodeId root_;
  std::shared_ptr<const TokenIndex> index_;
};

}  // namespace

std::shared_ptr<const Constraint> make_constraint(Grammar grammar, NodeId root,
                                                  std::shared_ptr<const TokenIndex> index) {
  TERND_CHECK(grammar[root].is_viable());
  return std::make_shared<GrammarConstraint>(std::move(grammar), root, std::move(index));
}

}  // namespace ternd::grammar
