#include "server/chat/channel_shaping.h"

#include <boost/json/value.hpp>
#include <utility>

#include "engine/base/json.h"

namespace ternd {

void fit_to_channels(Conversation& conversation) {
  for (boost::json::value& tool : conversation.tools) {
    boost::json::value& description = tool.at("function").as_object()["description"];
    if (!description.is_string()) description = description.is_null() ? "" : json_text(description);
  }
  bool follows_call = false;
  for (ChatMessage& message : conversation.messages) {
    if (message.role == Role::kTool && !follows_call) message.role = Role::kUser;
    if (message.role != Role::kAssistant) continue;
    follows_call = !message.tool_calls.empty();
    if (follows_call) append_paragraph(message.reasoning, std::exchange(message.content, {}));
  }
}

void describe_parameters_in_text(Conversation& conversation) {
  for (boost::json::value& tool : conversation.tools) {
    boost::json::object& function = tool.at("function").as_object();
    boost::json::object* schema = function["parameters"].if_object();
    boost::json::object* properties = schema ? (*schema)["properties"].if_object() : nullptr;
    if (properties == nullptr) {
      function.erase("parameters");
      continue;
    }
    for (auto& property : *properties) {
      property.value() = boost::json::object{{"description", json_text(property.value())}};
    }
    if (!(*schema)["required"].is_array()) schema->erase("required");
  }
}

}  // namespace ternd
