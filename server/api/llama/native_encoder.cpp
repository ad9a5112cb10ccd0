#include "server/api/llama/dialect.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/base/utf8.h"
#include "server/api/openai/logprobs.h"
#include "server/http/limits.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

// Each choice repeats its prompt, and a few digits can stand for a token of hundreds of bytes.
constexpr size_t kMaxRepeatedBytes = http::Limits().body_bytes;

// A sequence has no slot of its own, and to a client this number means "any".
constexpr int kNoSlot = -1;

std::string_view stop_type(Finish finish) {
  if (finish == Finish::kStopString) return "word";
  return finish == Finish::kLength ? "limit" : "eos";
}

void turn_into_probability(json::object& entry) {
  entry["prob"] = std::exp(entry.at("logprob").to_number<double>());
  entry.erase("logprob");
}

json::array probabilities_json(const Event& event, const Tokenizer& tokenizer,
                               bool is_after_sampling) {
  json::array entries =
      std::move(openai::chat_logprobs(event.tokens, tokenizer)["content"].as_array());
  if (!is_after_sampling) return entries;
  for (json::value& value : entries) {
    json::object& entry = value.as_object();
    json::array likeliest = std::move(entry["top_logprobs"].as_array());
    entry.erase("top_logprobs");
    for (json::value& other : likeliest) turn_into_probability(other.as_object());
    turn_into_probability(entry);
    entry["top_probs"] = std::move(likeliest);
  }
  return entries;
}

// A name such as timings/prompt_n reaches into an object. A member has only one spelling, or a
// request could have the reply repeat its largest member once for each name.
const json::value* find_named_member(const json::object& object, std::string_view name) {
  const size_t slash = name.find('/');
  const json::value* member = object.if_contains(name.substr(0, slash));
  if (member == nullptr || slash == std::string_view::npos) return member;
  return member->is_object() ? find_named_member(member->get_object(), name.substr(slash + 1))
                             : nullptr;
}

// A name that is not there is left out.
json::object chosen_fields(const json::object& result, std::span<const std::string> names) {
  json::object chosen;
  for (const std::string& name : names) {
    if (const json::value* member = find_named_member(result, name)) chosen[name] = *member;
  }
  return chosen;
}

class NativeEncoder final : public Encoder {
 public:
  NativeEncoder(const ServedModel& model, const NativeRequest& native)
      : model_(model),
        fields_(native.response_fields),
        drops_files_(native.drops_files),
        choices_per_prompt_(native.completion.choices),
        reports_tokens_(native.completion.reports_tokens),
        reports_usage_(native.completion.reports_usage),
        reports_probabilities_(native.completion.top_logprobs.has_value()),
        is_after_sampling_(native.completion.sampling.reports_after_sampling),
        settings_(settings_json(native.completion)) {
    settings_["n_ctx"] = model.engine.limits().context;
    const bool repeats_prompts = fields_.empty() || std::ranges::count(fields_, "prompt") > 0;
    size_t bytes = 0;
    for (const RawPrompt& raw : std::get<std::vector<RawPrompt>>(native.completion.input)) {
      const auto& tokens = std::get<std::vector<Token>>(raw);
      prompts_.push_back({.tokens = tokens.size()});
      if (!repeats_prompts) continue;
      prompts_.back().text = to_valid_utf8(model.tokenizer.decode(tokens));
      bytes += prompts_.back().text.size() * choices_per_prompt_;
      if (bytes <= kMaxRepeatedBytes) continue;
      throw ApiError(400, "invalid_value",
                     fmt::format("The reply would repeat more than {} bytes of prompts. Send "
                                 "'response_fields' without 'prompt'.",
                                 kMaxRepeatedBytes),
                     "response_fields");
    }
    choices_.resize(prompts_.size() * choices_per_prompt_);
  }

  void note(const Event& event) override {
    ChoiceSoFar& choice = choices_[event.choice];
    choice.tokens += event.tokens.size();
    choice.has_new_line = choice.has_new_line || event.text.find('\n') != std::string::npos;
    choice.is_finished = event.finish.has_value();
  }

  json::value whole(std::span<const Event> choices, const Usage& /*usage*/) override {
    if (choices.size() == 1) return result_json(choices.front());
    json::array list;
    for (const Event& choice : choices) list.emplace_back(result_json(choice));
    return list;
  }

  std::string next(const Event& event) override {
    note(event);
    return data_event(event.finish ? result_json(event) : part_json(event));
  }

  std::string last(const Event& event, const Usage& /*usage*/) override { return next(event); }

  // Many of this route's clients take every line that is not empty for data.
  std::string keep_alive() override {
    const auto open = std::ranges::find(choices_, false, &ChoiceSoFar::is_finished);
    return next({.choice = static_cast<int>(open - choices_.begin())});
  }

 private:
  struct PromptText {
    size_t tokens = 0;
    std::string text;  // empty if the reply leaves it out
  };

  struct ChoiceSoFar {
    size_t tokens = 0;
    bool has_new_line = false;
    bool is_finished = false;
  };

  const PromptText& prompt_of(const Event& event) const {
    return prompts_[event.choice / choices_per_prompt_];
  }

  json::object part_json(const Event& event) const {
    json::array ids;
    for (const ScoredToken& token : event.tokens) {
      if (reports_tokens_) ids.emplace_back(token.sample.token);
    }
    json::object part{{"index", event.choice},
                      {"content", event.text},
                      {"tokens", std::move(ids)},
                      {"stop", event.finish.has_value()},
                      {"id_slot", kNoSlot},
                      {"tokens_predicted", choices_[event.choice].tokens},
                      {"tokens_evaluated", prompt_of(event).tokens}};
    if (event.usage && (reports_usage_ || event.finish))
      part["timings"] = timings_json(*event.usage);
    if (event.progress) part["prompt_progress"] = progress_json(*event.progress);
    if (reports_probabilities_ && !event.tokens.empty()) {
      part["completion_probabilities"] =
          probabilities_json(event, model_.tokenizer, is_after_sampling_);
    }
    return part;
  }

  json::object result_json(const Event& event) const {
    const Usage& usage = event.usage.value();
    const bool has_filled_context =
        event.finish == Finish::kLength &&
        usage.prompt_tokens + usage.generated_tokens >= model_.engine.limits().context;
    json::object result = part_json(event);
    result["tokens_predicted"] = usage.generated_tokens;
    result["tokens_cached"] = usage.cached_tokens;
    result["model"] = model_.name;
    result["generation_settings"] = settings_;
    result["prompt"] = prompt_of(event).text;
    result["has_new_line"] = choices_[event.choice].has_new_line;
    result["truncated"] = drops_files_ || has_filled_context;
    result["stop_type"] = stop_type(event.finish.value());
    result["stopping_word"] = event.stop;
    if (fields_.empty()) return result;
    return chosen_fields(result, fields_);
  }

  const ServedModel& model_;
  std::vector<std::string> fields_;
  bool drops_files_;
  int choices_per_prompt_;
  bool reports_tokens_;
  bool reports_usage_;
  bool reports_probabilities_;
  bool is_after_sampling_;
  json::object settings_;
  std::vector<PromptText> prompts_;
  std::vector<ChoiceSoFar> choices_;
};

}  // namespace

std::unique_ptr<Encoder> make_native_encoder(const ServedModel& model,
                                             const NativeRequest& request) {
  return std::make_unique<NativeEncoder>(model, request);
}

}  // namespace ternd::api::llama
