#include "engine/grammar/token_search.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace ternd::grammar {
namespace {

// A search for tokens stops after this many steps, with the tokens that it has found. Following one
// of them takes at most twice as long as finding it did, so the limit on an advance never refuses
// it.
constexpr int64_t kMaxMaskWork = 400'000;
constexpr int64_t kMaxAdvanceWork = 4 * kMaxMaskWork;

// Each table that a mask uses counts towards this, even if it was made earlier.
constexpr int64_t kMaxTableWork = 4'000'000;
constexpr int64_t kWorkOfTableUse = 20;

// Bounds the sum of all readings' depths, and so the memory of a recursive, ambiguous grammar.
constexpr int kMaxTotalDepth = 1 << 16;

}  // namespace

bool TokenSearch::is_spent() const {
  return matcher_.work() > work_limit_ || table_work_ > kMaxTableWork;
}

ByteSet TokenSearch::bytes_after(Run run) {
  ByteSet bytes;
  for (const Reading& reading : matcher_[run]) {
    if (reading.node == Reading::kFinished) continue;
    const auto edges = lexeme_of(reading).automaton->edges(reading.state);
    for (const Automaton::Edge& edge : edges) bytes.add(edge.first, edge.last);
    matcher_.charge(std::ssize(edges) / 4);
  }
  return bytes;
}

// A third of all tokens begin with a space. If that ends a lexeme, the next one's tables can take
// over from there.
std::vector<Reading> TokenSearch::after_lead(const Reading& reading, int lead) {
  const auto next = matcher_[matcher_.step(matcher_.hold(reading), static_cast<uint8_t>(lead))];
  return {next.begin(), next.end()};
}

void TokenSearch::find(std::span<const Reading> readings, TokenMask& mask) && {
  mask_ = &mask;
  work_limit_ = matcher_.work() + kMaxMaskWork;
  for (const Reading& reading : readings) {
    if (is_spent()) break;
    if (reading.node == Reading::kFinished) continue;
    const Matcher::Mark mark = matcher_.mark();
    for (const Token token : index_.tag_tokens()) {
      if (!lexeme_of(reading).takes_tags) break;
      const Run next = matcher_.step(matcher_.hold(reading), index_.tokenizer().piece(token));
      if (!next.empty()) mask.add(token);
    }
    find_texts(reading);
    matcher_.release(mark);
  }
  if (is_spent()) find_single_bytes(readings);
}

// With these, a search that was cut short still lets each reading go on. Following one cannot run
// out of steps, since a reading that refuses it takes a single step.
void TokenSearch::find_single_bytes(std::span<const Reading> readings) {
  const ByteTrie& trie = index_.groups().front().short_tokens;
  for (const ByteTrie::Node& node : trie.children(trie.root())) {
    if (surely_takes(readings, node.byte)) mask_->add(trie.ids(node));
  }
}

// Quicker than a step, which also works out what may follow.
bool TokenSearch::surely_takes(std::span<const Reading> readings, uint8_t byte) const {
  return std::any_of(readings.begin(), readings.end(), [&](const Reading& reading) {
    return reading.node != Reading::kFinished && lexeme_of(reading).has_tables &&
           matcher_.stay(reading, byte);
  });
}

void TokenSearch::find_texts(const Reading& reading) {
  const Automaton& automaton = *lexeme_of(reading).automaton;
  if (const StateTokens* tokens = index_.tokens_from(automaton, reading.state)) {
    return find_in_broad(reading, *tokens);
  }
  first_frame_.reset();
  if (lexeme_of(reading).has_tables) {
    const int64_t before = matcher_.work();
    first_way_out_ = exit_of(reading);
    first_way_out_work_ = matcher_.work() - before;
    first_frame_ = reading.frame;
  }
  for (const TokenGroup& group : index_.groups()) {
    if (group.lead == TokenGroup::kNoLead) {
      find_in_group(reading, group);
    } else if (!is_spent() && automaton.find(reading.state, static_cast<uint8_t>(group.lead))) {
      for (const Reading& next : after_lead(reading, group.lead)) find_in_group(next, group);
    }
  }
}

void TokenSearch::find_in_broad(const Reading& reading, const StateTokens& tokens) {
  tokens.staying().add_to(*mask_, lexeme_of(reading).length.max - reading.length);
  matcher_.charge(std::ssize(mask_->words()) / 4);
  const ByteTrie& trie = tokens.remainders();
  search(trie, trie.root(), matcher_.leave(reading), [&](int32_t id) {
    const StateTokens::Exit& exit = tokens.exit(id);
    if (may_leave(reading, exit)) mask_->add(exit.token);
  });
}

bool TokenSearch::may_leave(const Reading& reading, const StateTokens::Exit& exit) const {
  const Lexeme& lexeme = lexeme_of(reading);
  if (!lexeme.length.hold(int64_t{reading.length} + exit.weight)) return false;
  if (reading.except_state == Automaton::kRefused) return true;
  const std::string_view within = index_.tokenizer().piece(exit.token).substr(0, exit.bytes);
  return !lexeme.except->accepts_after(reading.except_state, within);
}

// A reading that stays in its lexeme after a lead has the same way out as before.
TokenSearch::WayOut TokenSearch::exit_of(const Reading& reading) {
  if (reading.frame == first_frame_) {
    matcher_.charge(first_way_out_work_);
    return first_way_out_;
  }
  const Run after = matcher_.leave(reading);
  return {after, bytes_after(after)};
}

void TokenSearch::find_in_group(const Reading& reading, const TokenGroup& group) {
  if (reading.node == Reading::kFinished || is_spent()) return;
  const Lexeme& lexeme = lexeme_of(reading);
  if (!lexeme.has_tables) {
    for (const ByteTrie* trie : {&group.short_tokens, &group.long_tokens}) {
      search(*trie, trie->root(), matcher_.hold(reading), [&](Token token) { mask_->add(token); });
    }
    return;
  }
  const Automaton& automaton = *lexeme.automaton;
  if (!bytes_after(matcher_.hold(reading)).meets(group.first_bytes)) return;
  const auto [after, follow] = exit_of(reading);
  const auto [entry, is_new] =
      tables_.try_emplace({reading.node, reading.state, group.lead, follow.words});
  if (is_new) {
    entry->second = index_.tables().find(owner_, automaton, reading.state, follow, group);
    table_work_ += entry->second.work;
  }
  const int32_t room = lexeme.length.max - reading.length - automaton.distance(reading.state);
  for (const auto& table : entry->second.of_tries) {
    if (is_new || lexeme.length.max != Bounds::kNone) {
      table->staying.add_to(*mask_, room);
      matcher_.charge(std::min(table->work, std::ssize(mask_->words())) / 8);
    }
    matcher_.charge(kWorkOfTableUse);
    find_exits(reading, *table, after);
  }
}

// Most exits have the same byte, such as a closing quote, so the step over it is kept.
void TokenSearch::find_exits(const Reading& reading, const StateTable& table, Run after) {
  if (table.exits.empty()) return;
  const Bounds length = lexeme_of(reading).length;
  const Matcher::Mark mark = matcher_.mark();
  int byte = -1;
  Run next;
  int64_t work_of_step = 0;
  for (const auto& [node, weight] : table.exits) {
    if (is_spent()) break;
    matcher_.charge(1);
    if (!length.hold(int64_t{reading.length} + weight)) continue;
    if (std::exchange(byte, node->byte) == node->byte) {
      matcher_.charge(work_of_step);
    } else {
      matcher_.release(mark);
      const int64_t before = matcher_.work();
      next = matcher_.step(after, node->byte);
      work_of_step = matcher_.work() - before;
    }
    if (!next.empty()) search(*table.tokens, *node, next, [&](Token token) { mask_->add(token); });
  }
  matcher_.release(mark);
}

// Visits the allowed ids at and below `node`. `run` has read the bytes that lead to `node`.
template <typename Visit>
void TokenSearch::search(const ByteTrie& trie, const ByteTrie::Node& node, Run run,
                         const Visit& visit) {
  for (const int32_t id : trie.ids(node)) visit(id);
  if (node.child_count == 0) return;
  const Matcher::ByteSpan bytes = matcher_.next_bytes(run);
  const Matcher::Mark mark = matcher_.mark();
  for (const ByteTrie::Node& child : trie.children(node, bytes.first)) {
    if (child.byte > bytes.last || matcher_.work() > work_limit_) break;
    if (child.child_count == 0 && surely_takes(matcher_[run], child.byte)) {
      matcher_.charge(run.end - run.begin);
      for (const int32_t id : trie.ids(child)) visit(id);
      continue;
    }
    const Run next = matcher_.step(run, child.byte);
    if (next.empty()) continue;
    search(trie, child, next, visit);
    matcher_.release(mark);
  }
}

std::vector<Reading> TokenSearch::start(NodeId root) && {
  keep(matcher_.start(root));
  matcher_.release_runs();
  return std::move(kept_);
}

template <typename Follow>
std::vector<Reading> TokenSearch::follow_each(std::span<const Reading> readings,
                                              const Follow& follow_one) {
  work_limit_ = matcher_.work() + kMaxAdvanceWork;
  for (const Reading& reading : readings) {
    if (is_spent() || kept_.size() == Matcher::kMaxReadings) break;
    if (reading.node == Reading::kFinished) continue;
    const Matcher::Mark mark = matcher_.mark();
    const size_t before = kept_.size();
    follow_one(reading);
    if (kept_.size() == before) matcher_.release(mark);
    matcher_.release_runs();
  }
  return std::move(kept_);
}

std::vector<Reading> TokenSearch::follow(std::span<const Reading> readings, Token token) && {
  const TokenIndex::Role role = index_.role(token);
  if (role != TokenIndex::Role::kText && role != TokenIndex::Role::kTag) return {};
  const std::string_view text = index_.tokenizer().piece(token);
  return follow_each(readings, [&](const Reading& reading) {
    if (role == TokenIndex::Role::kText) return follow_text(reading, text);
    if (lexeme_of(reading).takes_tags) keep(matcher_.step(matcher_.hold(reading), text));
  });
}

std::vector<Reading> TokenSearch::follow_byte(std::span<const Reading> readings, uint8_t byte) && {
  return follow_each(
      readings, [&](const Reading& reading) { keep(matcher_.step(matcher_.hold(reading), byte)); });
}

void TokenSearch::follow_text(const Reading& reading, std::string_view text) {
  if (!index_.has_lead(text) || index_.is_broad(*lexeme_of(reading).automaton)) {
    return follow_in_group(reading, text);
  }
  for (const Reading& next : after_lead(reading, static_cast<uint8_t>(text[0]))) {
    if (next.node != Reading::kFinished && !is_spent()) follow_in_group(next, text.substr(1));
  }
}

// As in a table, the token stays in the lexeme or leaves it, and each exit has a run of its own.
void TokenSearch::follow_in_group(const Reading& reading, std::string_view text) {
  const Lexeme& lexeme = lexeme_of(reading);
  if (!lexeme.has_tables) return keep(matcher_.step(matcher_.hold(reading), text));
  std::vector<size_t> exits;
  std::optional<Reading> at = reading;
  for (size_t done = 1; at && done < text.size(); ++done) {
    at = matcher_.stay(*at, static_cast<uint8_t>(text[done - 1]));
    if (at && lexeme.automaton->accepts(at->state) && at->length >= lexeme.length.min) {
      exits.push_back(done);
    }
  }
  if (at) keep(matcher_.step(matcher_.hold(*at), static_cast<uint8_t>(text.back())));
  if (exits.empty()) return;
  const Run after = matcher_.leave(reading);
  const ByteSet follow = bytes_after(after);
  for (const size_t done : exits) {
    if (is_spent()) break;
    if (follow.has(static_cast<uint8_t>(text[done]))) keep(matcher_.step(after, text.substr(done)));
  }
}

void TokenSearch::keep(Run run) {
  for (const Reading& reading : matcher_[run]) {
    if (kept_.size() == Matcher::kMaxReadings || total_depth_ > kMaxTotalDepth) break;
    const uint64_t identity = matcher_.identity(reading);
    const auto place = std::lower_bound(identities_.begin(), identities_.end(), identity);
    if (place != identities_.end() && *place == identity) continue;
    identities_.insert(place, identity);
    kept_.push_back(reading);
    total_depth_ += matcher_.depth(reading);
  }
}

}  // namespace ternd::grammar
