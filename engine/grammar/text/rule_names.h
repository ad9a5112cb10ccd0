#pragma once

#include <map>
#include <string_view>

#include "engine/base/quote.h"
#include "engine/grammar/text/expressions.h"
#include "engine/grammar/text/source_reader.h"

namespace ternd::grammar {

// The rules of one grammar, by name. A rule may be used before it is defined.
class RuleNames {
 public:
  RuleNames(const SourceReader& reader, Expressions& pool) : reader_(reader), pool_(pool) {}

  // The name has just been read.
  ExprId use(std::string_view name) { return entry(name).rule; }

  void define(std::string_view name, ExprId body) { pool_.define(use(name), body); }

  bool is_defined(std::string_view name) const {
    const auto found = entries_.find(name);
    return found != entries_.end() && !pool_[found->second.rule].children.empty();
  }

  // Returns the rule that the whole text must match. Throws an Error if any rule is missing.
  ExprId finish(std::string_view root) {
    if (!is_defined(root)) fail("it has no rule named {}", quote(root));
    for (const auto& [name, known] : entries_) {
      if (is_defined(name)) continue;
      reader_.refuse_at(known.first_use, "the undefined name " + quote(name));
    }
    return use(root);
  }

 private:
  struct Entry {
    ExprId rule;
    size_t first_use;
  };

  Entry& entry(std::string_view name) {
    pool_.budget().spend(128);
    const auto [found, is_new] = entries_.try_emplace(name);
    if (is_new) found->second = {pool_.rule(), reader_.offset() - name.size()};
    return found->second;
  }

  const SourceReader& reader_;
  Expressions& pool_;
  std::map<std::string_view, Entry> entries_;
};

}  // namespace ternd::grammar
