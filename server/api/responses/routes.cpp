#include "server/api/responses/dialect.h"

#include "server/api/completion_reply.h"
#include "server/api/prompt.h"
#include "server/api/responses/replica_ids.h"

namespace ternd::api::responses {
namespace {

namespace json = boost::json;

History history_of(const Post& post) {
  return recall_history(post.head, post.body, post.caller.tenant->name,
                        post.service.stored_responses, post.service.limits);
}

// `items` is the conversation that the response answers.
Keeper make_keeper(const Post& post, StoredItems items) {
  return [&store = post.service.stored_responses, tenant = post.caller.tenant->name,
          items = std::move(items)](const json::object& response) {
    StoredResponse stored{std::string(response.at("id").as_string()), json_text(response), items};
    for (const json::value& item : response.at("output").as_array()) {
      stored.items.push_back(std::make_shared<const StoredItem>(
          StoredItem{std::string(item.at("id").as_string()), json_text(item)}));
    }
    return store.add(tenant, std::move(stored));
  };
}

[[noreturn]] void refuse_absent_response(const Call& call) {
  throw ApiError(404, "not_found", absence("Response", call.rest));
}

}  // namespace

std::string early_failure(const ApiError& error) {
  const std::unique_ptr<Encoder> encoder = make_encoder("", {}, {});
  const std::string opening = encoder->first({});
  return opening + encoder->failure(error);
}

http::Reply post_responses(const Post& post) {
  const ServedModel& model = post.model();
  History history = history_of(post);
  auto [request, tools, settings] =
      parse_request(post.body, request_defaults(model, post.service.limits), history);
  Keeper keeper = history.is_stored ? make_keeper(post, std::move(history.items)) : nullptr;
  Post with_history = post;
  with_history.body_bytes += history.bytes;
  return start_completion(request,
                          make_encoder(model.name, std::move(tools), std::move(settings),
                                       std::move(keeper), id_suffix(post.head)),
                          with_history);
}

http::Reply post_input_tokens(const Post& post) {
  const ServedModel& model = post.model();
  const CompletionRequest request =
      parse_request(post.body, request_defaults(model, post.service.limits), history_of(post))
          .completion;
  const ChatPrompt prompt = render_conversation(std::get<Conversation>(request.input),
                                                model.chat_template, request.input_field);
  return json_response(
      {{"object", "response.input_tokens"}, {"input_tokens", prompt.tokens.size()}});
}

http::Response get_response(const Call& call) {
  if (call.body["stream"].string_or("false") != "false") {
    call.body["stream"].refuse_unsupported("a stored response is given whole");
  }
  const auto stored = call.service.stored_responses.find(call.caller.tenant->name, call.rest);
  if (!stored) refuse_absent_response(call);
  return {.headers = {{"Cache-Control", "no-store"}}, .body = stored->json};
}

http::Response delete_response(const Call& call) {
  if (!call.service.stored_responses.erase(call.caller.tenant->name, call.rest)) {
    refuse_absent_response(call);
  }
  return json_response({{"id", call.rest}, {"object", "response"}, {"deleted", true}});
}

}  // namespace ternd::api::responses
