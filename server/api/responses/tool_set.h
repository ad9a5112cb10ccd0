#pragma once

#include <boost/json/array.hpp>
#include <map>
#include <string>
#include <string_view>

#include "server/api/field.h"
#include "server/chat/conversation.h"
#include "server/reply/reply_format.h"

namespace ternd::api::responses {

// The one parameter of the function that stands for a custom tool.
inline constexpr std::string_view kInputParameter = "input";

// A tool as its client knows it.
struct ToolIdentity {
  std::string name_space;
  std::string name;
  bool is_custom = false;  // it takes free text

  bool operator==(const ToolIdentity&) const = default;
};

// The model's name for what `field` gives as `name` and `namespace`.
std::string flat_name(const Field& field);

// Presents a request's tools as plain functions, which are all that templates know, and maps the
// model's calls back to the client's tools.
class ToolSet {
 public:
  // Leaves out hosted tools. A repeated tool replaces the earlier one. Throws an ApiError.
  void add(const Field& list);

  // Adds tools that join in the middle of a conversation, and returns the new definitions. The
  // model reads them at that place, so that the prompt before them stays as it was.
  std::string introduce(const Field& list);

  // For Conversation::tools and Conversation::unlisted_tools.
  const boost::json::array& functions() const { return functions_; }
  const ToolNames& introduced() const { return introduced_; }

  // For ReplyRules::tool_grammars.
  using Grammars = decltype(ReplyRules::tool_grammars);
  const Grammars& grammars() const { return grammars_; }

  // A name that the model made up is passed on as a function's.
  ToolIdentity identify(const std::string& flat) const;

 private:
  struct Entry {
    ToolIdentity identity;
    size_t index = 0;  // in functions_
  };

  void add_tool(const Field& tool, std::string_view name_space, std::string_view preface);

  boost::json::array functions_;
  ToolNames introduced_;
  Grammars grammars_;
  std::map<std::string, Entry> entries_;  // by flat name
};

}  // namespace ternd::api::responses
