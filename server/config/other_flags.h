#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ternd {

struct FlagGroup;

// A flag of llama-server's that is no setting of ours: it is either ignored or refused.
struct OtherFlag {
  // Gives a note for the log, which starts with `origin`. Throws an Error that says what to do
  // instead, if ignoring the flag would give people something that they did not ask for.
  std::string use(const std::string& value, std::string_view origin) const;

  const FlagGroup* group;
  std::string_view value_name;  // as in Setting
};

std::optional<OtherFlag> find_other_flag(std::string_view flag);

}  // namespace ternd
