#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/sequence/copy_trail.h"

namespace ternd {

// The latest replies of one cache scope, end to end, with the places of their n-grams. A place
// keeps its number when older text is dropped.
class RecentReplies {
 public:
  static constexpr Token kGap = -1;  // follows each reply, and stands for text that is gone

  // Text is indexed and dropped in chunks. Each search reads every chunk's table.
  static constexpr int kChunkTokens = 1 << 15;
  static constexpr int kMostChunks = 8;

  Token operator[](int64_t place) const;

  // Shows the trail the places that end as `text` does.
  void search(std::span<const Token> text, CopyTrail& trail) const;

  void add(std::span<const Token> reply);
  void drop_oldest_chunk();
  bool empty() const { return chunks_.empty(); }
  int64_t bytes() const;

 private:
  struct Chunk {
    void index(size_t end);
    void grow();

    std::vector<Token> tokens;
    std::vector<uint16_t> ends;  // where each n-gram last ended, by its hash; 0 for nowhere
  };

  void append(Token token);

  std::vector<Chunk> chunks_;  // all but the last are full
  int64_t first_ = 0;          // the place of the first chunk's first token
};

// Keeps the recent replies of all scopes within a number of bytes. Scopes have no table in common.
// The account that holds the most gives way, and loses the scope that it has least lately added to.
class ReplyIndex {
 public:
  explicit ReplyIndex(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // Null if nothing of that scope is kept. The result is valid until the next `add`.
  const RecentReplies* find(const std::string& scope) const;

  // `text` is a prompt and its reply. `account` is the prefix cache's.
  void add(const std::string& scope, int account, std::span<const Token> text, int prompt_length);

  int64_t bytes() const { return bytes_; }

 private:
  struct Account {
    int64_t bytes = 0;
    std::list<const std::string*> scopes;  // the one to drop from comes first
  };

  struct Scope {
    RecentReplies replies;
    int64_t bytes = 0;
    Account* account = nullptr;
    std::list<const std::string*>::iterator place;  // in the account's list
  };

  using Scopes = std::map<std::string, Scope>;

  void recount(Scopes::iterator entry);

  int64_t most_bytes_;
  int64_t bytes_ = 0;
  std::map<int, Account> accounts_;
  Scopes scopes_;
};

}  // namespace ternd
