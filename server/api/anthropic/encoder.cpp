#include "server/api/anthropic/dialect.h"

#include <utility>

#include "server/api/block_encoder.h"
#include "server/api/chat_fields.h"
#include "server/http/random_id.h"

namespace ternd::api::anthropic {
namespace {

namespace json = boost::json;

// Clients send back only the thinking that is signed. Nothing is verified, so any Base64 serves.
constexpr std::string_view kSignature = "dGVybmQ=";

// Unlike OpenAI's, `input_tokens` leaves out what the cache gave.
json::object usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.generated_tokens},
          {"output_tokens_details", json::object{{"thinking_tokens", usage.reasoning_tokens}}}};
}

std::string_view stop_reason(Finish finish) {
  switch (finish) {
    case Finish::kStopString: return "stop_sequence";
    case Finish::kLength: return "max_tokens";
    case Finish::kToolCalls: return "tool_use";
    default: return "end_turn";
  }
}

json::object stop_json(const Event& event) {
  json::object stop{{"stop_reason", nullptr}, {"stop_sequence", nullptr}};
  if (event.finish) stop["stop_reason"] = stop_reason(*event.finish);
  if (event.finish == Finish::kStopString) stop["stop_sequence"] = event.stop;
  return stop;
}

class MessageEncoder final : public BlockEncoder {
 public:
  explicit MessageEncoder(std::string model_name) : model_name_(std::move(model_name)) {}

  ErrorForm error_form() const override { return anthropic::error_json; }

  // Clients that add up the two reports of usage must not count any output twice.
  std::string first(const Usage& so_far) override {
    const Usage prompt{.prompt_tokens = so_far.prompt_tokens,
                       .cached_tokens = so_far.cached_tokens};
    return named_event("message_start", {{"message", reply({}, prompt)}});
  }

  std::string failure(const ApiError& error) override {
    return named_event("error", anthropic::error_json(error));
  }

  std::string keep_alive() override { return named_event("ping", {}); }

 private:
  std::string open_block(Kind kind, const CallPart& call) override {
    kind_ = kind;
    text_.clear();
    if (kind == Kind::kReasoning) {
      block_ = {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
    } else if (kind == Kind::kText) {
      block_ = {{"type", "text"}, {"text", ""}};
    } else {
      block_ = {
          {"type", "tool_use"}, {"id", call.id}, {"name", call.name}, {"input", json::object()}};
    }
    return named_event("content_block_start",
                       {{"index", content_.size()}, {"content_block", block_}});
  }

  std::string extend_block(std::string_view text) override {
    text_ += text;
    if (kind_ == Kind::kReasoning) return delta("thinking_delta", "thinking", text);
    if (kind_ == Kind::kText) return delta("text_delta", "text", text);
    return delta("input_json_delta", "partial_json", text);
  }

  // A call that is cut off inside its arguments keeps its empty input.
  std::string close_block(bool is_cut) override {
    std::string events;
    if (kind_ == Kind::kReasoning) {
      block_["thinking"] = text_;
      block_["signature"] = kSignature;
      events = delta("signature_delta", "signature", kSignature);
    } else if (kind_ == Kind::kText) {
      block_["text"] = text_;
    } else if (!is_cut || try_parse_json(text_, json_depth())) {
      const json::value arguments = json::string(text_);
      block_["input"] = parse_past_arguments(Field(arguments, json_depth()));
    }
    events += named_event("content_block_stop", {{"index", content_.size()}});
    content_.emplace_back(std::exchange(block_, {}));
    return events;
  }

  json::object reply(const Event& last, const Usage& usage) override {
    json::object message{{"id", id_},
                         {"type", "message"},
                         {"role", "assistant"},
                         {"model", model_name_},
                         {"content", content_}};
    for (const auto& member : stop_json(last)) message[member.key()] = member.value();
    message["usage"] = usage_json(usage);
    return message;
  }

  std::string end_stream(const Event& last, const Usage& usage) override {
    return named_event("message_delta",
                       {{"delta", stop_json(last)}, {"usage", usage_json(usage)}}) +
           named_event("message_stop", {});
  }

  std::string delta(std::string_view type, std::string_view key, std::string_view text) const {
    return named_event(
        "content_block_delta",
        {{"index", content_.size()}, {"delta", json::object{{"type", type}, {key, text}}}});
  }

  std::string model_name_;
  std::string id_ = http::random_id("msg_");
  json::array content_;  // the closed blocks
  json::object block_;
  Kind kind_ = Kind::kText;
  std::string text_;
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(std::string model_name) {
  return std::make_unique<MessageEncoder>(std::move(model_name));
}

}  // namespace ternd::api::anthropic
