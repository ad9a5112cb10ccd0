#include "server/api/route_table.h"

#include "server/api/anthropic/dialect.h"
#include "server/api/llama/dialect.h"
#include "server/api/ollama/dialect.h"
#include "server/api/openai/dialect.h"
#include "server/api/page_routes.h"
#include "server/api/request_routes.h"
#include "server/api/rerank_route.h"
#include "server/api/responses/dialect.h"
#include "server/api/routes.h"
#include "server/api/usage_route.h"

namespace ternd::api {
namespace {

using Serve = http::Reply (*)(const Post&);

constexpr Route generating(std::string_view path, Serve serve,
                           const StreamForm& stream = kEventStream) {
  return {.method = Method::kPost,
          .path = path,
          .serve = serve,
          .task = Task::kGenerate,
          .stream = &stream,
          .is_metered = true};
}

// A route that needs the model's tokenizer or template, but not its engine.
constexpr Route preparing(std::string_view path, Serve serve, Task task) {
  return {.method = Method::kPost, .path = path, .serve = serve, .task = task};
}

constexpr Route embedding(std::string_view path, Serve serve, Task task) {
  Route route = preparing(path, serve, task);
  route.is_metered = true;
  return route;
}

constexpr Route refused_of_llama(std::string_view path) {
  return {.method = Method::kPost, .path = path, .answer = llama::refuse_route, .is_quick = true};
}

constexpr Route of_anthropic(Route route) {
  route.errors = anthropic::error_json;
  route.id_header = "request-id";
  return route;
}

constexpr Route of_ollama(Route route) {
  route.errors = ollama::error_json;
  return route;
}

constexpr Route ollama_generating(std::string_view path, Serve serve) {
  Route route = of_ollama(generating(path, serve, ollama::kStream));
  route.answer_first = ollama::answer_unloading;
  return route;
}

constexpr Route ollama_management(std::string_view path, Method method = Method::kPost) {
  return of_ollama(
      {.method = method, .path = path, .answer = ollama::refuse_management, .is_quick = true});
}

constexpr Route kRoutes[] = {
    {.path = "/health",
     .answer = get_health,
     .access = Access::kAnyone,
     .is_monitoring = true,
     .is_quick = true},
    {.path = "/metrics", .answer = get_metrics, .access = Access::kAdmin, .is_monitoring = true},
    {.path = "", .get_file = get_page_file, .access = Access::kAnyone},
    {.path = "/web/", .get_file = get_page_file, .access = Access::kAnyone},
    {.path = "/status", .answer = get_status, .is_polled = true},
    {.path = "/usage", .answer = get_usage},
    {.path = "/requests", .answer = get_requests, .is_polled = true},
    {.method = Method::kDelete, .path = "/requests/", .answer = delete_request, .is_quick = true},

    // OpenAI and Mistral
    {.path = "/models", .answer = openai::get_models, .is_quick = true, .is_polled = true},
    {.path = "/models/", .answer = openai::get_model, .is_quick = true},
    generating("/chat/completions", openai::post_chat_completions),
    generating("/completions", openai::post_completions),
    generating("/fim/completions", openai::post_fim_completions),
    embedding("/embeddings", openai::post_embeddings, Task::kEmbed),

    // Cohere, Jina and Text Embeddings Inference
    embedding("/rerank", post_rerank, Task::kRank),
    embedding("/reranking", post_rerank, Task::kRank),
    embedding("/v2/rerank", post_rerank, Task::kRank),

    // llama-server
    generating("/completion", llama::post_completion),
    embedding("/embedding", llama::post_embedding, Task::kEmbed),
    generating("/infill", llama::post_infill),
    {.path = "/props", .serve = llama::get_props},
    preparing("/tokenize", llama::post_tokenize, Task::kAny),
    preparing("/detokenize", llama::post_detokenize, Task::kAny),
    preparing("/apply-template", llama::post_apply_template, Task::kGenerate),
    preparing("/models/load", llama::post_load_model, Task::kAny),
    {.path = "/slots", .answer = llama::get_slots, .is_polled = true},
    {.path = "/lora-adapters", .answer = llama::get_lora_adapters, .is_quick = true},
    refused_of_llama("/lora-adapters"),
    refused_of_llama("/slots/"),
    refused_of_llama("/props"),
    refused_of_llama("/models/unload"),
    refused_of_llama("/audio/transcriptions"),

    // Anthropic
    of_anthropic(generating("/messages", anthropic::post_messages, anthropic::kStream)),
    of_anthropic(
        preparing("/messages/count_tokens", anthropic::post_count_tokens, Task::kGenerate)),
    {.path = "/api/hello",
     .answer = anthropic::get_hello,
     .access = Access::kAnyone,
     .is_quick = true,
     .is_polled = true},

    // OpenAI's Responses
    generating("/responses", responses::post_responses, responses::kStream),
    preparing("/responses/input_tokens", responses::post_input_tokens, Task::kGenerate),
    {.path = "/responses/", .answer = responses::get_response},
    {.method = Method::kDelete, .path = "/responses/", .answer = responses::delete_response},

    // Ollama
    ollama_generating("/api/chat", ollama::post_chat),
    ollama_generating("/api/generate", ollama::post_generate),
    of_ollama(embedding("/api/embed", ollama::post_embed, Task::kEmbed)),
    of_ollama(embedding("/api/embeddings", ollama::post_embeddings, Task::kEmbed)),
    of_ollama({.path = "/api/tags", .answer = ollama::get_tags, .is_polled = true}),
    of_ollama({.path = "/api/ps", .answer = ollama::get_ps, .is_polled = true}),
    of_ollama({.method = Method::kPost, .path = "/api/show", .answer = ollama::post_show}),
    of_ollama({.path = "/api/version",
               .answer = ollama::get_version,
               .is_quick = true,
               .is_polled = true}),
    ollama_management("/api/pull"),
    ollama_management("/api/push"),
    ollama_management("/api/create"),
    ollama_management("/api/copy"),
    ollama_management("/api/blobs/"),
    ollama_management("/api/delete", Method::kDelete),
};

}  // namespace

std::span<const Route> routes() { return kRoutes; }

std::string_view method_name(Method method) {
  if (method == Method::kGet) return "GET";
  return method == Method::kPost ? "POST" : "DELETE";
}

RouteMatch find_route(std::string_view method, std::string_view path) {
  if (method == "HEAD") method = "GET";
  // Anthropic's clients add /v1 to a base URL that may have it already.
  if (path.starts_with("/v1/v1/")) path.remove_prefix(3);
  if (path.starts_with("/v1/") || path == "/v1") path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  RouteMatch best;
  for (const Route& route : kRoutes) {
    const bool takes_rest = route.path.ends_with('/');
    if (takes_rest ? !path.starts_with(route.path) : path != route.path) continue;
    const RouteMatch match{&route, method_name(route.method) == method,
                           path.substr(route.path.size())};
    const bool is_better = match.has_method == best.has_method
                               ? match.rest.size() < best.rest.size()
                               : match.has_method;
    if (best.route == nullptr || is_better) best = match;
  }
  return best;
}

std::string allowed_methods(std::string_view path) {
  std::string allowed;
  for (const std::string_view method : {"GET", "HEAD", "POST", "DELETE"}) {
    if (find_route(method, path).has_method) allowed.append(allowed.empty() ? "" : ", ") += method;
  }
  return allowed;
}

const Route* find_route_at_end(std::string_view path) {
  const Route* longest = nullptr;
  for (const Route& route : kRoutes) {
    const size_t to_beat = longest != nullptr ? longest->path.size() : 0;
    if (route.path.size() > to_beat && path.ends_with(route.path)) longest = &route;
  }
  return longest;
}

}  // namespace ternd::api
