#pragma once

#include <boost/json/value.hpp>
#include <string_view>

#include "engine/grammar/pattern_library.h"
#include "engine/grammar/text/work_budget.h"

namespace ternd::grammar {

// What to spend on an Error that is caught, since throwing one takes microseconds.
inline constexpr size_t kCostOfRefusal = 4096;

// Bounds the time and the memory that schemas take, and decides on keywords that cannot be
// enforced.
class SchemaPolicy {
 public:
  // kStrict refuses such a keyword and kLoose ignores it. kLooseAnswer refuses only a `$ref` or a
  // `type`, without which any JSON would do.
  enum class Mode { kLoose, kLooseAnswer, kStrict };

  explicit SchemaPolicy(Mode mode) : mode_(mode) {}

  bool is_strict() const { return mode_ == Mode::kStrict; }

  // The document in which the next refusals find their paths.
  void begin_document(const boost::json::value& root) { root_ = &root; }

  // Throws an Error if the mode says so. Otherwise the caller goes on without the keyword. `schema`
  // is any of those that apply to the value in question.
  void cannot_enforce(std::string_view keyword, const boost::json::object* schema = nullptr,
                      std::string_view reason = "") const;

  // Throws an Error once too much is spent.
  void spend(size_t units) { budget_.spend(units); }
  WorkBudget& budget() { return budget_; }

  // It has a budget of its own, so that a pattern that is ignored takes nothing from the rest.
  PatternLibrary& patterns() { return patterns_; }

 private:
  Mode mode_;
  const boost::json::value* root_ = nullptr;
  WorkBudget budget_;
  PatternLibrary patterns_;
};

}  // namespace ternd::grammar
