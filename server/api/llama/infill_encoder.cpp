#include "server/api/llama/dialect.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

std::string_view stop_type(Finish finish) {
  if (finish == Finish::kStopString) return "word";
  return finish == Finish::kLength ? "limit" : "eos";
}

json::object suggestion_json(const Event& event) {
  json::object suggestion{
      {"index", event.choice}, {"content", event.text}, {"stop", event.finish.has_value()}};
  if (event.finish) {
    suggestion["stop_type"] = stop_type(*event.finish);
    suggestion["stopping_word"] = event.stop;
  }
  return suggestion;
}

class InfillEncoder final : public Encoder {
 public:
  InfillEncoder(const ServedModel& model, bool drops_files)
      : model_(model), drops_files_(drops_files) {}

  json::value whole(std::span<const Event> choices, const Usage& usage) override {
    if (choices.size() == 1) return with_usage(choices.front(), usage);
    json::array list;
    for (const Event& choice : choices) list.emplace_back(with_usage(choice, usage));
    return list;
  }

  std::string next(const Event& event) override { return data_event(suggestion_json(event)); }

  std::string last(const Event& event, const Usage& usage) override {
    return data_event(with_usage(event, usage));
  }

 private:
  json::object with_usage(const Event& event, const Usage& usage) const {
    json::object reply = suggestion_json(event);
    reply["model"] = model_.name;
    reply["tokens_evaluated"] = usage.prompt_tokens;
    reply["tokens_cached"] = usage.cached_tokens;
    reply["tokens_predicted"] = usage.generated_tokens;
    reply["truncated"] = drops_files_;
    reply["generation_settings"] = json::object{{"n_ctx", model_.engine.limits().context}};
    reply["timings"] = timings_json(usage);
    return reply;
  }

  const ServedModel& model_;
  bool drops_files_;
};

}  // namespace

std::unique_ptr<Encoder> make_infill_encoder(const ServedModel& model, bool drops_files) {
  return std::make_unique<InfillEncoder>(model, drops_files);
}

}  // namespace ternd::api::llama
