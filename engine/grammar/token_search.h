#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "engine/grammar/matcher.h"
#include "engine/grammar/token_index.h"

namespace ternd::grammar {

// Finds the tokens that readings allow, and follows one of them. A matcher drops readings when a
// grammar is too ambiguous, and yet a token that was found must never be refused. So both
// directions are in this class, and split a token's bytes among runs in the same way.
class TokenSearch {
 public:
  // Keeps references to all its arguments.
  TokenSearch(const Grammar& grammar, const TokenIndex& index, const TableCache::Owner& owner,
              Matcher& matcher)
      : grammar_(grammar), index_(index), owner_(owner), matcher_(matcher) {}

  // Adds the allowed tokens, except for end tokens.
  void find(std::span<const Reading> readings, TokenMask& mask) &&;

  // These return the different readings that follow, or none if the text is not allowed.
  std::vector<Reading> follow(std::span<const Reading> readings, Token token) &&;
  std::vector<Reading> follow_byte(std::span<const Reading> readings, uint8_t byte) &&;
  std::vector<Reading> start(NodeId root) &&;

 private:
  using Run = Matcher::Run;

  // What follows a reading's lexeme, and the bytes that it can start with.
  struct WayOut {
    Run run;
    ByteSet bytes;
  };

  const Lexeme& lexeme_of(const Reading& reading) const { return grammar_[reading.node].lexeme; }
  bool is_spent() const;
  ByteSet bytes_after(Run run);
  std::vector<Reading> after_lead(const Reading& reading, int lead);

  void find_single_bytes(std::span<const Reading> readings);
  bool surely_takes(std::span<const Reading> readings, uint8_t byte) const;
  WayOut exit_of(const Reading& reading);
  void find_texts(const Reading& reading);
  void find_in_broad(const Reading& reading, const StateTokens& tokens);
  void find_in_group(const Reading& reading, const TokenGroup& group);
  void find_exits(const Reading& reading, const StateTable& table, Run after);
  bool may_leave(const Reading& reading, const StateTokens::Exit& exit) const;
  template <typename Visit>
  void search(const ByteTrie& trie, const ByteTrie::Node& node, Run run, const Visit& visit);

  template <typename Follow>
  std::vector<Reading> follow_each(std::span<const Reading> readings, const Follow& follow_one);
  void follow_text(const Reading& reading, std::string_view text);
  void follow_in_group(const Reading& reading, std::string_view text);
  void keep(Run run);

  const Grammar& grammar_;
  const TokenIndex& index_;
  const TableCache::Owner& owner_;
  Matcher& matcher_;
  int64_t work_limit_ = 0;

  TokenMask* mask_ = nullptr;
  std::map<std::tuple<NodeId, Automaton::State, int, std::array<uint64_t, 4>>, TableCache::Tables>
      tables_;
  int64_t table_work_ = 0;
  std::optional<int32_t> first_frame_;  // of the reading that find_texts() is at
  WayOut first_way_out_;
  int64_t first_way_out_work_ = 0;

  std::vector<Reading> kept_;
  std::vector<uint64_t> identities_;  // of `kept_`, sorted
  int total_depth_ = 0;               // of `kept_`
};

}  // namespace ternd::grammar
