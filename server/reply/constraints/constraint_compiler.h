#pragma once

#include <boost/json/array.hpp>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/interface/constraint.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/reply/reply_format.h"

namespace ternd {

// Turns what requests ask of their replies into constraints, and keeps the latest ones. Safe to use
// from many threads.
class ConstraintCompiler {
 public:
  // `formats` are those that its replies may have; see ChatTemplate::reply_formats().
  explicit ConstraintCompiler(const Tokenizer& tokenizer,
                              const std::vector<ReplyFormat>& formats = {{tagged_json_form()},
                                                                         {parameter_form()}});

  // Returns null if nothing is constrained. `tools` are in OpenAI's form, and only requests of one
  // `tenant` share a result. Throws an ApiError for rules that cannot be enforced, or if the
  // tenant's grammars take too much memory. It may take milliseconds, so call it on a worker.
  std::shared_ptr<const Constraint> compile(const ReplyRules& rules, const ReplyFormat& format,
                                            const boost::json::array& tools,
                                            std::string_view tenant) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace ternd
