#include "engine/grammar/pattern_library.h"

#include <fmt/core.h>

namespace ternd::grammar {
namespace {

constexpr size_t kBudgetOfPattern = WorkBudget::kOfRequest / 3;

}  // namespace

template <typename Make>
const Pattern* PatternLibrary::made(Key key, const Make& make) {
  const auto [entry, is_new] = outcomes_.try_emplace(std::move(key));
  Outcome& outcome = entry->second;
  if (is_new) {
    try {
      WorkBudget budget(kBudgetOfPattern, &budget_);
      outcome.pattern.emplace(make(budget));
    } catch (const Error& error) {
      outcome.error = error.what();
    }
  }
  if (!outcome.pattern) throw Error(outcome.error);
  return &*outcome.pattern;
}

const Pattern* PatternLibrary::regex(std::string_view source) {
  return made({Operation::kRegex, nullptr, nullptr, std::string(source)}, [&](WorkBudget& budget) {
    return Pattern::of_regex(source, RegexUse::kSearch, budget);
  });
}

const Pattern* PatternLibrary::one_of(std::span<const std::string_view> texts) {
  std::string list;
  for (const std::string_view text : texts) list += fmt::format("{} {}", text.size(), text);
  return made({Operation::kTexts, nullptr, nullptr, std::move(list)},
              [&](WorkBudget& budget) { return Pattern::of_texts(texts, budget); });
}

const Pattern* PatternLibrary::with_length(const Pattern* pattern, Bounds length) {
  pattern = or_any(pattern);
  if (length.min == 0 && length.max == Bounds::kNone) return pattern;
  return made({Operation::kLength, pattern, nullptr, fmt::format("{} {}", length.min, length.max)},
              [&](WorkBudget& budget) { return pattern->with_length(length, budget); });
}

const Pattern* PatternLibrary::both(const Pattern* first, const Pattern* second) {
  if (first == nullptr || first == second) return second;
  return made({Operation::kBoth, first, second, ""},
              [&](WorkBudget& budget) { return first->and_also(*second, budget); });
}

const Pattern* PatternLibrary::but_not(const Pattern* first, const Pattern* second) {
  first = or_any(first);
  return made({Operation::kButNot, first, second, ""},
              [&](WorkBudget& budget) { return first->but_not(*second, budget); });
}

const Lexeme& PatternLibrary::lexeme(const Pattern* pattern, const TextForm& form) {
  const std::pair key{pattern, form};
  if (const auto known = lexemes_.find(key); known != lexemes_.end()) return known->second;
  return lexemes_.emplace(key, pattern->lexeme(form, budget_)).first->second;
}

}  // namespace ternd::grammar
