#include "engine/grammar/grammar_constraint.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/grammar/dictated_text.h"
#include "engine/grammar/history.h"
#include "engine/grammar/token_search.h"
#include "kernels/check.h"

namespace ternd::grammar {
namespace {

// The steps allowed for reading what is already written: some in any case, and more for each byte.
constexpr int64_t kWorkOfWritten = 4'000'000;
constexpr int64_t kWorkOfWrittenByte = 64;

class GrammarCursor final : public ConstraintCursor {
 public:
  GrammarCursor(const Grammar& grammar, NodeId root, const TokenIndex& index,
                const TableCache::Owner& owner)
      : grammar_(grammar),
        index_(index),
        owner_(owner),
        matcher_(grammar),
        mask_(index.tokenizer().size()) {
    history_.current() = search().start(root);
  }

  // Takes text that came before the first token.
  void read(std::string_view written) {
    for (size_t i = 0; i < written.size(); ++i) {
      history_.current() =
          search().follow_byte(history_.current(), static_cast<uint8_t>(written[i]));
      if (history_.current().empty()) {
        const size_t begin = valid_utf8_prefix(written.substr(0, i));
        fail("it does not fit from character {} on: {}", utf8_length(written.substr(0, begin)) + 1,
             quote(written.substr(begin)));
      }
      if (matcher_.work() > kWorkOfWritten + kWorkOfWrittenByte * std::ssize(written)) {
        fail("it can be read in too many ways");
      }
      matcher_.collect_garbage(history_.all());
    }
    text_ = written;
    text_lengths_.current() = text_.size();
  }

  std::span<const uint64_t> allowed() override {
    find_tokens();
    if (is_complete() || mask_.empty()) mask_.add(end_tokens());
    return mask_.empty() ? std::span<const uint64_t>() : mask_.words();
  }

  bool advance(Token token) override {
    std::vector<Reading> next = search().follow(history_.current(), token);
    if (next.empty() && !may_end_with(token)) return false;
    history_.push() = std::move(next);
    matcher_.collect_garbage(history_.all());
    if (!history_.current().empty()) text_ += index_.tokenizer().piece(token);
    text_lengths_.push() = text_.size();
    return true;
  }

  void rewind(int tokens) override {
    history_.rewind(tokens);
    text_lengths_.rewind(tokens);
    text_.resize(text_lengths_.current());
  }

  std::vector<DictatedToken> dictated() override {
    return find_dictated(grammar_, matcher_, history_.current(), text_, index_.tokenizer());
  }

 private:
  const std::vector<Token>& end_tokens() const { return index_.tokenizer().end_tokens(); }
  TokenSearch search() { return {grammar_, index_, owner_, matcher_}; }

  bool is_complete() {
    const std::vector<Reading>& readings = history_.current();
    return readings.empty() || std::any_of(readings.begin(), readings.end(), [&](const Reading& r) {
             return r.node == Reading::kFinished || grammar_[r.node].lexeme.may_stop;
           });
  }

  // A reply may also end where the vocabulary cannot spell what must follow. If the vocabulary has
  // no end token, the reply goes on unconstrained from there.
  bool may_end_with(Token token) {
    if (index_.role(token) != TokenIndex::Role::kEnd && !end_tokens().empty()) return false;
    if (is_complete()) return true;
    find_tokens();
    return mask_.empty();
  }

  // Fills `mask_` with the allowed tokens, except for end tokens.
  void find_tokens() {
    mask_.clear();
    search().find(history_.current(), mask_);
  }

  const Grammar& grammar_;
  const TokenIndex& index_;
  const TableCache::Owner& owner_;
  Matcher matcher_;
  History<std::vector<Reading>> history_;  // empty once an end token has come
  TokenMask mask_;
  std::string text_;  // all that it has read
  History<size_t> text_lengths_;
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(Grammar grammar, NodeId root, std::shared_ptr<const TokenIndex> index,
                    TableCache::Owner owner, std::string_view written)
      : grammar_(std::move(grammar)),
        index_(std::move(index)),
        owner_(std::move(owner)),
        first_(grammar_, root, *index_, owner_) {
    first_.read(written);
  }

  std::unique_ptr<ConstraintCursor> start() const override {
    return std::make_unique<GrammarCursor>(first_);
  }

 private:
  Grammar grammar_;
  std::shared_ptr<const TokenIndex> index_;
  TableCache::Owner owner_;
  GrammarCursor first_;
};

}  // namespace

std::shared_ptr<const Constraint> make_constraint(Grammar grammar, NodeId root,
                                                  std::shared_ptr<const TokenIndex> index,
                                                  std::string_view tenant,
                                                  std::string_view written) {
  static std::atomic<uint64_t> grammars_made;
  TERND_CHECK(grammar[root].is_viable());
  return std::make_shared<GrammarConstraint>(
      std::move(grammar), root, std::move(index),
      TableCache::Owner{std::string(tenant), grammars_made++}, written);
}

}  // namespace ternd::grammar
