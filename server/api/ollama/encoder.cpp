#include "server/api/ollama/dialect.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/api/chat_fields.h"
#include "server/api/openai/logprobs.h"
#include "server/api/prompt.h"

namespace ternd::api::ollama {
namespace {

namespace json = boost::json;

// Never 0, since clients divide by it.
int64_t nanoseconds_in(double seconds) {
  return std::max<int64_t>(static_cast<int64_t>(seconds * 1e9), 1);
}

std::string json_line(const json::object& object) { return json_text(object) + "\n"; }

// A line of a stream, or the start of a whole reply.
json::object reply_part(const ReplyHead& head, const Event& event = {}, json::array calls = {}) {
  json::object part{{"model", head.model},
                    {"created_at", timestamp(std::chrono::system_clock::now())}};
  if (head.form == Form::kChat) {
    json::object message{{"role", "assistant"}, {"content", event.text}};
    if (!event.reasoning.empty()) message["thinking"] = event.reasoning;
    if (!calls.empty()) message["tool_calls"] = std::move(calls);
    part["message"] = std::move(message);
  } else {
    part["response"] = event.text;
    if (!event.reasoning.empty()) part["thinking"] = event.reasoning;
  }
  part["done"] = false;
  return part;
}

// Ollama sends each call whole, with an object for its arguments.
class CallCollector {
 public:
  explicit CallCollector(int json_depth = 0) : json_depth_(json_depth) {}

  // Gives the calls that this event completes. One that the limit on tokens cut off is dropped.
  json::array push(const Event& event) {
    json::array complete;
    for (const CallPart& part : event.calls) {
      if (open_ && open_->index == part.index) {
        open_->arguments += part.arguments;
      } else {
        close(complete);
        open_ = part;
      }
    }
    const bool is_cut = open_ && event.finish == Finish::kLength &&
                        !try_parse_json(open_->arguments, json_depth_).has_value();
    if (is_cut) open_.reset();
    if (event.finish || (event.calls.empty() && !event.text.empty())) close(complete);
    return complete;
  }

 private:
  void close(json::array& complete) {
    if (!open_) return;
    const json::value text = json::string(open_->arguments);
    json::object function{{"index", open_->index}, {"name", open_->name}};
    function["arguments"] = parse_past_arguments(Field(text, json_depth_));
    complete.emplace_back(json::object{{"id", open_->id}, {"function", std::move(function)}});
    open_.reset();
  }

  int json_depth_;
  std::optional<CallPart> open_;
};

class LineEncoder final : public Encoder {
 public:
  LineEncoder(ReplyHead head, const Tokenizer& tokenizer)
      : head_(std::move(head)), tokenizer_(tokenizer) {}

  void prepare(const CompletionRequest& request) override {
    calls_ = CallCollector(request.rules.json_depth);
    has_logprobs_ = request.top_logprobs.has_value();
    has_context_ = request.reports_tokens && request.pictures.empty();  // ids cannot hold a picture
  }

  void see_prompts(std::span<const Prompt> prompts) override {
    if (has_context_) context_ = prompts.front().tokens;
  }

  json::value whole(std::span<const Event> choices, const Usage& usage) override {
    const Event& choice = choices.front();
    return finished(part(choice, calls_.push(choice)), choice, usage);
  }

  ErrorForm error_form() const override { return error_json; }
  std::string_view content_type() const override { return kStream.content_type; }
  std::string failure(const ApiError& error) override { return error_line(error); }
  std::string keep_alive() override { return std::string(kStream.keep_alive); }

  std::string next(const Event& event) override {
    json::array calls = calls_.push(event);
    const bool has_news = !event.text.empty() || !event.reasoning.empty() || !calls.empty() ||
                          (has_logprobs_ && !event.tokens.empty());
    const json::object line = part(event, std::move(calls));
    return has_news ? json_line(line) : "";
  }

  // Clients look for calls in the lines before the last.
  std::string last(const Event& event, const Usage& usage) override {
    const std::string before = next(event);
    return before + json_line(finished(reply_part(head_), event, usage));
  }

 private:
  json::object part(const Event& event, json::array calls) {
    json::object result = reply_part(head_, event, std::move(calls));
    if (has_logprobs_ && !event.tokens.empty()) {
      result["logprobs"] = std::move(openai::chat_logprobs(event.tokens, tokenizer_).at("content"));
    }
    if (has_context_) {
      for (const ScoredToken& token : event.tokens) context_.push_back(token.sample.token);
    }
    return result;
  }

  json::object finished(json::object reply, const Event& end, const Usage& usage) const {
    reply["done"] = true;
    reply["done_reason"] = end.finish == Finish::kLength ? "length" : "stop";
    if (has_context_) reply["context"] = json::array(context_.begin(), context_.end());
    add_totals(usage, head_.received, reply);
    reply["prompt_eval_duration"] = nanoseconds_in(usage.prefill_seconds);
    reply["eval_count"] = usage.generated_tokens;
    reply["eval_duration"] = nanoseconds_in(usage.decode_seconds);
    return reply;
  }

  ReplyHead head_;
  const Tokenizer& tokenizer_;
  CallCollector calls_;
  bool has_logprobs_ = false;
  bool has_context_ = false;
  std::vector<Token> context_;  // the prompt, and the reply so far
};

}  // namespace

std::unique_ptr<Encoder> make_encoder(ReplyHead head, const Tokenizer& tokenizer) {
  return std::make_unique<LineEncoder>(std::move(head), tokenizer);
}

json::object loaded_json(const ReplyHead& head) {
  json::object reply = reply_part(head);
  reply["done"] = true;
  reply["done_reason"] = "load";
  return reply;
}

void add_totals(const Usage& usage, http::Clock::time_point received, json::object& reply) {
  const std::chrono::duration<double> total = http::Clock::now() - received;
  reply["total_duration"] = nanoseconds_in(total.count());
  reply["load_duration"] = nanoseconds_in(usage.load_seconds);
  reply["prompt_eval_count"] = usage.prompt_tokens;
}

json::object error_json(const ApiError& error) { return {{"error", to_valid_utf8(error.what())}}; }

std::string error_line(const ApiError& error) { return json_line(ollama::error_json(error)); }

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const auto rest = std::chrono::floor<std::chrono::microseconds>(time - seconds);
  return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(seconds.time_since_epoch().count()),
                     rest.count());
}

}  // namespace ternd::api::ollama
