#include "server/api/responses/dialect.h"

#include <fmt/core.h>

#include <ctime>
#include <utility>

#include "server/api/block_encoder.h"
#include "server/api/responses/custom_input.h"
#include "server/http/random_id.h"

namespace ternd::api::responses {
namespace {

namespace json = boost::json;

// The names that one type of output item goes by.
struct ItemForm {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view events;  // as in response.EVENTS.delta; also the type of its content part
  std::string_view key;     // the member that holds its text

  bool has_content() const { return key == "text"; }
};

constexpr ItemForm kReasoningItem{"reasoning", "rs_", "reasoning_text", "text"};
constexpr ItemForm kMessageItem{"message", "msg_", "output_text", "text"};
constexpr ItemForm kFunctionItem{"function_call", "fc_", "function_call_arguments", "arguments"};
constexpr ItemForm kCustomItem{"custom_tool_call", "ctc_", "custom_tool_call_input", "input"};

json::object usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details",
           json::object{{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.generated_tokens},
          {"output_tokens_details", json::object{{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
}

class ResponseEncoder final : public BlockEncoder {
 public:
  ResponseEncoder(std::string_view model_name, ToolSet tools, json::object settings, Keeper keeper,
                  std::string suffix)
      : tools_(std::move(tools)),
        keeper_(std::move(keeper)),
        id_suffix_(std::move(suffix)),
        response_{{"id", new_id("resp_")},
                  {"object", "response"},
                  {"created_at", std::time(nullptr)},
                  {"model", model_name},
                  {"status", "in_progress"},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"output", json::array()},
                  {"store", keeper_ != nullptr},
                  {"usage", nullptr}} {
    for (auto& setting : settings) response_[setting.key()] = std::move(setting.value());
  }

  std::string first(const Usage& /*so_far*/) override {
    const std::string created = response_event("created");
    return created + response_event("in_progress");
  }

  std::string failure(const ApiError& error) override {
    response_["status"] = "failed";
    response_["error"] = json::object{{"code", "server_error"}, {"message", error.what()}};
    return response_event("failed");
  }

  // A comment would not reset Codex's timer.
  std::string keep_alive() override { return response_event("in_progress"); }

 private:
  std::string new_id(std::string_view prefix) const { return http::random_id(prefix) + id_suffix_; }

  std::string open_block(Kind kind, const CallPart& call) override {
    text_.clear();
    if (kind == Kind::kCall) {
      start_call(call);
    } else if (kind == Kind::kText) {
      start_item(kMessageItem);
      item_["role"] = "assistant";
    } else {
      start_item(kReasoningItem);
      item_["summary"] = json::array();
    }
    std::string events = item_event("added");
    if (form_->has_content()) events += text_event("content_part", "added", {{"part", part()}});
    return events;
  }

  void start_item(const ItemForm& form) {
    form_ = &form;
    item_ = {{"id", new_id(form.id_prefix)}, {"type", form.type}, {"status", "in_progress"}};
    if (form.has_content()) item_["content"] = json::array();
  }

  void start_call(const CallPart& call) {
    const ToolIdentity tool = tools_.identify(call.name);
    start_item(tool.is_custom ? kCustomItem : kFunctionItem);
    item_["call_id"] = call.id;
    item_["name"] = tool.name;
    if (!tool.name_space.empty()) item_["namespace"] = tool.name_space;
    item_[form_->key] = "";
    custom_input_ = {};
  }

  std::string extend_block(std::string_view text) override {
    return form_ == &kCustomItem ? delta(custom_input_.push(text)) : delta(text);
  }

  std::string close_block(bool is_cut) override {
    std::string events =
        form_ == &kCustomItem ? delta(custom_input_.finish(is_cut, json_depth())) : "";
    events += text_event(form_->events, "done", {{form_->key, text_}});
    if (form_->has_content()) {
      events += text_event("content_part", "done", {{"part", part()}});
      item_["content"].as_array().emplace_back(part());
    } else {
      item_[form_->key] = text_;
    }
    item_["status"] = is_cut ? "incomplete" : "completed";
    events += item_event("done");
    output().emplace_back(std::exchange(item_, {}));
    return events;
  }

  json::object reply(const Event& last, const Usage& usage) override {
    const bool is_cut = last.finish == Finish::kLength;
    response_["status"] = is_cut ? "incomplete" : "completed";
    if (is_cut) response_["incomplete_details"] = json::object{{"reason", "max_output_tokens"}};
    response_["usage"] = usage_json(usage);
    if (keeper_ && !keeper_(response_)) response_["store"] = false;
    return response_;
  }

  // A reply that is cut off also ends with response.completed. After response.incomplete, the
  // official stream helper gives no final response, and Codex fails the turn.
  std::string end_stream(const Event& last, const Usage& usage) override {
    return event("completed", {{"response", reply(last, usage)}});
  }

  json::array& output() { return response_["output"].as_array(); }

  json::object part() const {
    json::object part{{"type", form_->events}, {"text", text_}};
    if (form_ == &kMessageItem) part["annotations"] = json::array();
    return part;
  }

  std::string delta(std::string_view text) {
    if (text.empty()) return {};
    text_ += text;
    return text_event(form_->events, "delta", {{"delta", text}});
  }

  std::string text_event(std::string_view subject, std::string_view step, json::object data) {
    data["item_id"] = item_.at("id");
    data["output_index"] = output().size();
    if (form_->has_content()) data["content_index"] = 0;
    if (subject == kMessageItem.events) data["logprobs"] = json::array();
    return event(fmt::format("{}.{}", subject, step), std::move(data));
  }

  std::string item_event(std::string_view step) {
    return event(fmt::format("output_item.{}", step),
                 {{"output_index", output().size()}, {"item", item_}});
  }

  std::string response_event(std::string_view name) {
    return event(name, {{"response", response_}});
  }

  std::string event(std::string_view name, json::object data) {
    data["sequence_number"] = sequence_number_++;
    return named_event(fmt::format("response.{}", name), std::move(data));
  }

  ToolSet tools_;
  Keeper keeper_;
  std::string id_suffix_;
  json::object response_;  // with the closed items
  int64_t sequence_number_ = 0;
  const ItemForm* form_ = &kMessageItem;
  json::object item_;
  std::string text_;
  CustomInput custom_input_;
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(std::string_view model_name, ToolSet tools,
                                      json::object settings, Keeper keeper, std::string suffix) {
  return std::make_unique<ResponseEncoder>(model_name, std::move(tools), std::move(settings),
                                           std::move(keeper), std::move(suffix));
}

}  // namespace ternd::api::responses
