#pragma once

#include <boost/json/array.hpp>
#include <map>
#include <string>
#include <string_view>

#include "server/api/field.h"
#include "server/chat/conversation.h"

namespace ternd::api::anthropic {

// A request's tools. One with `defer_loading` is shown where the conversation first refers to it,
// so that the prompt before that place stays as it was.
class Tools {
 public:
  // Leaves out those that Anthropic's servers would run, such as web search. Throws an ApiError.
  explicit Tools(const Field& list);

  // What the model reads in place of a `tool_reference` block.
  std::string refer_to(std::string_view name);

  // For Conversation::tools and Conversation::unlisted_tools.
  const boost::json::array& functions() const { return functions_; }
  const ToolNames& deferred() const { return deferred_; }

 private:
  boost::json::array functions_;
  ToolNames deferred_;
  // Deferred tools not yet shown, by index in functions_.
  std::map<std::string, size_t, std::less<>> unseen_;
};

}  // namespace ternd::api::anthropic
