#include "server/api/rerank_route.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "server/api/common_fields.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

struct RankingForm {
  std::string id;
  std::string model;
  bool is_tei = false;
  bool has_raw_scores = false;
  size_t results = 0;
  std::vector<RawPrompt> documents;  // empty unless the reply repeats them
};

bool is_in_tei_form(const Field& body) { return !body["documents"] && body["texts"]; }

std::vector<RawPrompt> parse_documents(const Field& list) {
  if (!list.value().is_array() || list.size() == 0) list.refuse("must be an array of documents");
  std::vector<RawPrompt> documents;
  for (const Field& item : list) {
    documents.emplace_back(std::string((item.is_object() ? item["text"] : item).string()));
  }
  return documents;
}

// Cohere's clients send a limit by default, which asks that long documents be cut. They are cut
// only to the model's length, so a lower limit passes only if no document exceeds it.
bool read_document_limit(const Field& field, const EmbeddingRequest& request,
                         const ServedModel& model) {
  if (!field) return false;
  const int limit = field.limit_or(0, 1);
  const auto is_longer = [&](const RawPrompt& document) {
    const std::string& text = std::get<std::string>(document);
    return std::ssize(model.tokenizer.encode(text, {.parse_special = false})) > limit;
  };
  if (limit < model.engine.limits().context && std::ranges::any_of(request.inputs, is_longer)) {
    field.refuse_unsupported("a document is cut only to the model's length, so send 'truncate'");
  }
  return true;
}

// The order goes by the logits, since the sigmoids of two large ones may be equal.
std::vector<size_t> best_first(const Embeddings& scores) {
  std::vector<size_t> order(scores.vectors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    const float logit = scores.vectors[i].front();
    return std::isnan(logit) ? std::numeric_limits<float>::lowest() : logit;
  });
  return order;
}

std::string ranking_text(const Embeddings& scores, const RankingForm& form) {
  json::array results;
  for (const size_t i : best_first(scores)) {
    if (results.size() == form.results) break;
    const double logit = scores.vectors[i].front();
    json::object result{{"index", i}};
    result[form.is_tei ? "score" : "relevance_score"] =
        form.has_raw_scores ? logit : 1 / (1 + std::exp(-logit));
    if (!form.documents.empty()) {
      json::object& holder = form.is_tei ? result : result["document"].emplace_object();
      holder["text"] = std::get<std::string>(form.documents[i]);
    }
    results.emplace_back(std::move(result));
  }
  if (form.is_tei) return json_text(results);
  const int64_t tokens = scores.usage.prompt_tokens;
  return json_text(
      json::object{{"id", form.id},
                   {"object", "list"},
                   {"model", form.model},
                   {"results", std::move(results)},
                   {"usage", json::object{{"prompt_tokens", tokens}, {"total_tokens", tokens}}}});
}

}  // namespace

EmbeddingRequest parse_ranking_request(const Field& body, const ServedModel& model) {
  const Field list = body[is_in_tei_form(body) ? "texts" : "documents"];
  if (body["query"].string().empty()) body["query"].refuse("must not be empty");
  EmbeddingRequest request{.inputs = parse_documents(list),
                           .input_field = list.path(),
                           .query = std::string(body["query"].string()),
                           .cache_salt = parse_cache_salt(body)};
  for (const Field& name : body["rank_fields"]) {
    if (name.string() != "text") body["rank_fields"].refuse_unsupported("only 'text' is ranked");
  }
  for (const char* key : {"instruction", "instruct"}) {
    if (!body[key].string_or("").empty()) body[key].refuse_unsupported("put it in the query");
  }
  request.truncate =
      parse_truncation(body, read_document_limit(body["max_tokens_per_doc"], request, model));
  return request;
}

http::Reply post_rerank(const Post& post) {
  const Field& body = post.body;
  const EmbeddingRequest request = parse_ranking_request(body, post.model());
  // Some clients spell "all" as 0.
  const size_t wanted = body["top_n"].or_else(body["top_k"]).limit_or(0, 0);
  RankingForm form{.id = post.head.id,
                   .model = post.model().name,
                   .is_tei = is_in_tei_form(body),
                   .has_raw_scores = body["raw_scores"].boolean_or(false),
                   .results = wanted > 0 ? wanted : request.inputs.size()};
  if (body["return_documents"].or_else(body["return_text"]).boolean_or(false)) {
    form.documents = request.inputs;
  }
  return start_embedding(
      request,
      [form = std::move(form)](const Embeddings& scores) { return ranking_text(scores, form); },
      post);
}

}  // namespace ternd::api
