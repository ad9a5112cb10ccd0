#include "server/api/openai/dialect.h"

#include <boost/json/value.hpp>
#include <ctime>
#include <set>

#include "server/api/llama/dialect.h"
#include "server/api/openai/logprobs.h"
#include "server/http/random_id.h"

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

json::object usage_json(const Usage& usage) {
  return {
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.generated_tokens},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
      {"prompt_tokens_details", json::object{{"cached_tokens", usage.cached_tokens}}},
      {"completion_tokens_details", json::object{{"reasoning_tokens", usage.reasoning_tokens}}}};
}

json::value finish_reason(std::optional<Finish> finish) {
  if (!finish) return nullptr;
  if (finish == Finish::kToolCalls) return "tool_calls";
  return finish == Finish::kLength ? "length" : "stop";
}

// Clients join repeated fields, so only a call's first part has its id and name.
json::array calls_json(std::span<const CallPart> calls, bool is_streamed) {
  json::array list;
  for (const CallPart& call : calls) {
    json::object entry;
    json::object function;
    if (is_streamed) entry["index"] = call.index;
    if (!call.id.empty()) {
      entry["id"] = call.id;
      entry["type"] = "function";
      function["name"] = call.name;
    }
    function["arguments"] = call.arguments;
    entry["function"] = std::move(function);
    list.emplace_back(std::move(entry));
  }
  return list;
}

// A choice with its text under `key`.
json::object choice_json(const Event& event, std::string_view key, json::value text,
                         json::value logprobs) {
  json::object choice{{"index", event.choice}};
  choice[key] = std::move(text);
  choice["logprobs"] = std::move(logprobs);
  choice["finish_reason"] = finish_reason(event.finish);
  return choice;
}

struct Names {
  std::string_view id_prefix;
  std::string_view whole;
  std::string_view chunk;
};

// What the two routes share: everything but the form of a choice.
class EnvelopeEncoder : public Encoder {
 public:
  EnvelopeEncoder(const ServedModel& model, bool include_usage, const Names& names)
      : model_(model), include_usage_(include_usage), names_(names) {}

  void prepare(const CompletionRequest& request) override {
    reports_usage_ = request.reports_usage;
  }

  json::value whole(std::span<const Event> choices, const Usage& usage) override {
    json::array list;
    for (const Event& choice : choices) list.emplace_back(whole_choice(choice));
    json::object reply = envelope(names_.whole, std::move(list));
    reply["usage"] = usage_json(usage);
    reply["timings"] = llama::timings_json(usage);
    return reply;
  }

  std::string next(const Event& event) override {
    if (event.finish) finished_.insert(event.choice);
    json::object part = chunk(streamed_choice(event));
    if (reports_usage_ && event.usage) part["timings"] = llama::timings_json(*event.usage);
    if (event.progress) part["prompt_progress"] = llama::progress_json(*event.progress);
    return open_choice(event.choice) + data_event(part);
  }

  // Unlike a comment, an empty chunk suits every client's decoder, and resets its timer.
  std::string keep_alive() override {
    Event nothing;
    while (finished_.contains(nothing.choice)) ++nothing.choice;
    return next(nothing);
  }

  std::string last(const Event& event, const Usage& usage) override {
    const std::string before = include_usage_ ? next(event) : open_choice(event.choice);
    json::object end = include_usage_ ? envelope(names_.chunk, {}) : chunk(streamed_choice(event));
    if (include_usage_) end["usage"] = usage_json(usage);
    end["timings"] = llama::timings_json(usage);
    return before + data_event(end) + "data: [DONE]\n\n";
  }

 protected:
  virtual json::object whole_choice(const Event& event) const = 0;
  virtual json::object streamed_choice(const Event& event) const = 0;

  // What must be sent before the next event of a choice.
  virtual std::string open_choice(int /*choice*/) { return {}; }

  json::object chunk(json::object choice) const {
    json::array choices;
    choices.emplace_back(std::move(choice));
    return envelope(names_.chunk, std::move(choices));
  }

  const Tokenizer& tokenizer() const { return model_.tokenizer; }

 private:
  json::object envelope(std::string_view type, json::array choices) const {
    return {{"id", id_},
            {"object", type},
            {"created", created_},
            {"model", model_.name},
            {"system_fingerprint", "fp_" + model_.fingerprint},
            {"choices", std::move(choices)}};
  }

  const ServedModel& model_;
  bool include_usage_;
  Names names_;
  bool reports_usage_ = false;
  std::set<int> finished_;
  std::string id_ = http::random_id(names_.id_prefix);
  int64_t created_ = std::time(nullptr);
};

class ChatEncoder : public EnvelopeEncoder {
 public:
  ChatEncoder(const ServedModel& model, bool include_usage)
      : EnvelopeEncoder(model, include_usage,
                        {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

 private:
  static json::object message(std::string_view text) {
    return {{"role", "assistant"}, {"content", text}};
  }

  json::object whole_choice(const Event& event) const override {
    json::object whole = message(event.text);
    if (!event.reasoning.empty()) whole["reasoning_content"] = event.reasoning;
    if (!event.calls.empty()) {
      if (event.text.empty()) whole["content"] = nullptr;
      whole["tool_calls"] = calls_json(event.calls, false);
    }
    return choice_json(event, "message", std::move(whole), logprobs(event));
  }

  json::object streamed_choice(const Event& event) const override {
    json::object delta;
    if (!event.reasoning.empty()) delta["reasoning_content"] = event.reasoning;
    if (!event.calls.empty()) delta["tool_calls"] = calls_json(event.calls, true);
    if (!event.text.empty() || (delta.empty() && !event.finish)) delta["content"] = event.text;
    return choice_json(event, "delta", std::move(delta), logprobs(event));
  }

  // Clients join repeated fields, so the role is sent exactly once.
  std::string open_choice(int choice) override {
    if (!opened_.insert(choice).second) return {};
    return data_event(chunk(choice_json({.choice = choice}, "delta", message(""), nullptr)));
  }

  json::value logprobs(const Event& event) const {
    if (event.tokens.empty()) return nullptr;
    return chat_logprobs(event.tokens, tokenizer());
  }

  std::set<int> opened_;
};

class FimEncoder final : public ChatEncoder {
 public:
  using ChatEncoder::ChatEncoder;

 private:
  json::object streamed_choice(const Event& event) const override {
    return choice_json(event, "delta", json::object{{"content", event.text}}, nullptr);
  }
};

class TextEncoder final : public EnvelopeEncoder {
 public:
  TextEncoder(const ServedModel& model, bool include_usage)
      : EnvelopeEncoder(model, include_usage, {"cmpl-", "text_completion", "text_completion"}) {}

 private:
  json::object whole_choice(const Event& event) const override {
    json::value logprobs;
    if (!event.tokens.empty()) logprobs = text_logprobs(event.tokens, tokenizer());
    return choice_json(event, "text", json::string(event.text), std::move(logprobs));
  }

  json::object streamed_choice(const Event& event) const override { return whole_choice(event); }
};

}  // namespace

std::unique_ptr<Encoder> make_chat_encoder(const ServedModel& model, bool include_usage) {
  return std::make_unique<ChatEncoder>(model, include_usage);
}

std::unique_ptr<Encoder> make_text_encoder(const ServedModel& model, bool include_usage) {
  return std::make_unique<TextEncoder>(model, include_usage);
}

std::unique_ptr<Encoder> make_fim_encoder(const ServedModel& model, bool include_usage) {
  return std::make_unique<FimEncoder>(model, include_usage);
}

}  // namespace ternd::api::openai
